"""A mock Hugging Face Hub on loopback, for the real huggingface_hub, datasets and transformers clients.

    with MockHub() as hub:
        subprocess.run([...], env=hub.get_environment(tmp_path))
        hub.connect(monkeypatch, tmp_path)  # for clients in this process
        assert hub.repos["model", "lab/name"].private

`TOKEN` is the user `lab`, who may also write under `team`. `READ_TOKEN` is the same user with read-only
access, and `OTHER_TOKEN` is the user `other`. `token=None` is an anonymous client.
"""

import base64
import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN, READ_TOKEN, OTHER_TOKEN = "hf_mock_write", "hf_mock_read", "hf_mock_other"
LFS_SUFFIXES = (".parquet", ".safetensors", ".zip", ".bin")


@dataclass(frozen=True)
class Account:
    name: str
    role: str = "write"
    orgs: tuple[str, ...] = ()

    def owns_repo(self, repo_id):
        return repo_id.partition("/")[0] in (self.name, *self.orgs)


ACCOUNTS = {
    TOKEN: Account("lab", orgs=("team",)),
    READ_TOKEN: Account("lab", "read", ("team",)),
    OTHER_TOKEN: Account("other"),
}


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    accepted_users: set[str] = field(default_factory=set)  # the users who have accepted its terms
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files, revision=None):
        """Add a commit whose complete content is `files`."""
        state = repr([list(self.commits), [(path, _compute_sha256(data)) for path, data in files.items()]])
        self.commits[revision or _compute_sha256(state.encode())[:40]] = dict(files)


@dataclass
class Request:
    method: str
    path: str
    range: str | None


@dataclass
class _Fault:
    pattern: str
    times: float
    status: int | None
    after_bytes: int | None
    stall: bool


class _HttpError(Exception):
    def __init__(self, status, code, message):
        self.status, self.headers = status, {"X-Error-Code": code, "X-Error-Message": message}


class MockHub:
    def __init__(self):
        self.repos: dict[tuple[str, str], Repo] = {}
        self.requests: list[Request] = []
        self.faults: list[_Fault] = []
        self.lfs: dict[str, bytes] = {}
        self.shutdown_event = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        """Close the port, to simulate a network outage."""
        self.shutdown_event.set()
        self._server.shutdown()
        self._server.server_close()

    def add_repo(self, repo_type, repo_id, files=None, *, revision=None, **settings):
        repo = self.repos[repo_type, repo_id] = Repo(**settings)
        repo.commit({".gitattributes": b"*.parquet filter=lfs\n"} | (files or {}), revision)
        return repo

    def inject_failure(self, pattern, status=None, *, after_bytes=None, stall=False, times=float("inf")):
        """Inject a fault into requests whose "METHOD /path" matches `pattern`, until `faults.clear()`.

        The response has `status`, or is truncated after `after_bytes`. Then the connection closes, or hangs
        if `stall` is set. The clients retry most 5xx responses for over 20 seconds, so 400 is faster.
        """
        self.faults.append(_Fault(pattern, times, status, after_bytes, stall))

    def get_environment(self, home: Path, token: str | None = TOKEN) -> dict[str, str]:
        """Return the environment for a subprocess that uses only this Hub, with its caches in `home`."""
        inherited = {name: value for name, value in os.environ.items() if not _is_hub_setting(name)}
        return inherited | self._create_settings(home, token)

    def connect(self, monkeypatch, home: Path, token: str | None = TOKEN):
        """Redirect this process to this Hub, including the settings that libraries read at import."""
        import datasets
        from huggingface_hub import constants, hf_api

        for name in filter(_is_hub_setting, list(os.environ)):
            monkeypatch.delenv(name)
        for name, value in self._create_settings(home, token).items():
            if name.startswith(("HF_", "TACVERSE_")):
                monkeypatch.setenv(name, value)
        resolve_path = "{repo_id}/resolve/{revision}"
        for owner, name, value in (
            (constants, "ENDPOINT", self.url),
            (constants, "HUGGINGFACE_CO_URL_TEMPLATE", f"{self.url}/{resolve_path}/{{filename}}"),
            (constants, "HF_HOME", str(home)),
            (constants, "HF_HUB_CACHE", str(home / "hub")),
            (constants, "HF_TOKEN_PATH", str(home / "token")),
            (constants, "HF_HUB_DISABLE_XET", True),
            (constants, "HF_HUB_OFFLINE", False),
            (hf_api.api, "endpoint", self.url),
            (datasets.config, "HF_ENDPOINT", self.url),
            (datasets.config, "HUB_DATASETS_URL", f"{self.url}/datasets/{resolve_path}/{{path}}"),
            (datasets.config, "USE_PARQUET_EXPORT", False),
        ):
            monkeypatch.setattr(owner, name, value)

    def _create_settings(self, home, token):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "TACVERSE_CACHE": str(home / "tacverse"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            # `datasets` also queries the dataset viewer's host. As its proxy, the mock rejects that request.
            "http_proxy": self.url,
            "https_proxy": self.url,
            "no_proxy": "127.0.0.1",
        } | ({"HF_TOKEN": token} if token else {})


def _is_hub_setting(name):
    return name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy")


_REPO_ID_PATTERN = r"(?P<id>[^/]+/[^/]+)"
_API_PREFIX = rf"/api/(?P<type>model|dataset)s/{_REPO_ID_PATTERN}"
_REPO_PREFIX = rf"/(?:(?P<type>dataset)s/)?{_REPO_ID_PATTERN}"
_REVISION_PATTERN = r"(?P<revision>[^/]+)"
_ROUTES = {
    "whoami": r"GET /api/whoami-v2",
    "create": r"POST /api/repos/create",
    "validate": r"POST /api/validate-yaml",
    "info": rf"GET {_API_PREFIX}(?:/revision/{_REVISION_PATTERN})?",
    "auth_check": rf"GET {_API_PREFIX}/auth-check/write",
    "tree": rf"GET {_API_PREFIX}/tree/{_REVISION_PATTERN}(?:/(?P<path>.+))?",
    "paths_info": rf"POST {_API_PREFIX}/paths-info/{_REVISION_PATTERN}",
    "preupload": rf"POST {_API_PREFIX}/preupload/{_REVISION_PATTERN}",
    "commit": rf"POST {_API_PREFIX}/commit/{_REVISION_PATTERN}",
    "lfs_batch": rf"POST {_REPO_PREFIX}\.git/info/lfs/objects/batch",
    "lfs_put": r"PUT /lfs/(?P<path>\w+)",
    "resolve": rf"(?:GET|HEAD) {_REPO_PREFIX}/resolve/{_REVISION_PATTERN}/(?P<path>.+)",
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle_request(self):
        self.hub = self.server.hub
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.account = ACCOUNTS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        self.hub.requests.append(Request(self.command, unquote(url.path), self.headers.get("Range")))
        request_line = f"{self.command} {url.path}"
        fault = next(
            (
                candidate
                for candidate in self.hub.faults
                if candidate.times > 0 and re.search(candidate.pattern, request_line)
            ),
            None,
        )
        try:
            if fault:
                fault.times -= 1
                if fault.status:
                    raise _HttpError(fault.status, "Injected", "Injected fault")
            status, headers, content = self.dispatch_request(request_line)
        except _HttpError as error:
            status, headers, content = error.status, error.headers, {}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: fault.after_bytes if fault else None])
        if fault and fault.stall:
            self.hub.shutdown_event.wait()

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def dispatch_request(self, request_line):
        for name, pattern in _ROUTES.items():
            if match := re.fullmatch(pattern, request_line):
                self.path_parameters = {
                    key: unquote(value) for key, value in match.groupdict().items() if value
                }
                response = getattr(self, f"handle_{name}")()
                return response if isinstance(response, tuple) else (200, {}, response)
        raise _HttpError(404, "NotFound", "The mock Hub has no such endpoint")

    def get_account(self):
        if not self.account:
            raise _HttpError(401, "Unauthorized", "Invalid credentials in Authorization header")
        return self.account

    def check_write_access(self, repo_id):
        if self.get_account().role != "write" or not self.account.owns_repo(repo_id):
            raise _HttpError(403, "Forbidden", "You have no write access here")

    def get_repo(self, *, write=False):
        repo = self.hub.repos.get((self.path_parameters.get("type", "model"), self.path_parameters["id"]))
        if not repo or (
            repo.private and not (self.account and self.account.owns_repo(self.path_parameters["id"]))
        ):
            raise _HttpError(404 if self.account else 401, "RepoNotFound", "Repository not found")
        if write:
            self.check_write_access(self.path_parameters["id"])
        return repo

    def get_snapshot(self):
        repo, revision = self.get_repo(), self.path_parameters.get("revision", "main")
        revision = repo.head if revision == "main" else revision
        if revision not in repo.commits:
            raise _HttpError(404, "RevisionNotFound", "Revision not found")
        return revision, repo.commits[revision]

    def get_repo_url(self, repo_type, repo_id):
        return f"{self.hub.url}/{'datasets/' if repo_type == 'dataset' else ''}{repo_id}"

    def handle_whoami(self):
        user = self.get_account()
        orgs = [{"name": name, "roleInOrg": "write"} for name in user.orgs]
        return {"type": "user", "name": user.name, "orgs": orgs, "auth": {"accessToken": {"role": user.role}}}

    def handle_create(self):
        requested = json.loads(self.body)
        key = (
            requested.get("type", "model"),
            f"{requested['organization'] or self.get_account().name}/{requested['name']}",
        )
        self.check_write_access(key[1])
        if key in self.hub.repos:
            return 409, {}, {"url": self.get_repo_url(*key)}
        self.hub.add_repo(*key, private=requested.get("visibility") == "private")
        return {"url": self.get_repo_url(*key)}

    def handle_validate(self):
        import yaml

        try:
            yaml.safe_load(re.match(r"(?:---\n(.*?)\n---)?", json.loads(self.body)["content"], re.S)[1] or "")
        except yaml.YAMLError as error:
            return 400, {}, {"errors": [{"message": str(error)}]}
        return {}

    def handle_info(self):
        revision, files = self.get_snapshot()
        siblings = [{"rfilename": path} for path in files]
        if "blobs" in self.query:
            for sibling, (path, data) in zip(siblings, files.items(), strict=True):
                lfs = {"sha256": _compute_sha256(data), "size": len(data), "pointerSize": 130}
                sibling |= {"size": len(data), "lfs": lfs if path.endswith(LFS_SUFFIXES) else None}
        return {
            "id": self.path_parameters["id"],
            "sha": revision,
            "private": self.get_repo().private,
            "siblings": siblings,
        }

    def handle_auth_check(self):
        self.get_repo(write=True)
        return {}

    def list_entries(self):
        files = self.get_snapshot()[1]
        directories = {str(directory) for path in files for directory in PurePosixPath(path).parents} - {"."}
        entries = {path: {"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(directories)}
        for path, data in files.items():
            entries[path] = {
                "type": "file",
                "path": path,
                "size": len(data),
                "oid": _compute_git_blob_id(data),
            }
            if path.endswith(LFS_SUFFIXES):
                entries[path]["lfs"] = {"oid": _compute_sha256(data), "size": len(data), "pointerSize": 130}
        return entries

    def handle_tree(self):
        entries, directory = self.list_entries(), self.path_parameters.get("path")
        if directory and entries.get(directory, {}).get("type") != "directory":
            raise _HttpError(404, "EntryNotFound", "Entry not found")
        prefix = f"{directory}/" if directory else ""
        recursive = self.query.get("recursive", [""])[0].lower() == "true"
        return [
            entry
            for path, entry in entries.items()
            if path.startswith(prefix) and (recursive or "/" not in path.removeprefix(prefix))
        ]

    def handle_paths_info(self):
        requested = parse_qs(self.body.decode())["paths"]
        return [entry for path, entry in self.list_entries().items() if path in requested]

    def handle_preupload(self):
        existing_files = self.get_repo(write=True).files
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        return {
            "files": [
                {
                    "path": path,
                    "uploadMode": "lfs" if path.endswith(LFS_SUFFIXES) else "regular",
                    "shouldIgnore": False,
                    "oid": _compute_etag(path, existing_files[path]) if path in existing_files else None,
                }
                for path in paths
            ]
        }

    def handle_lfs_batch(self):
        self.get_repo(write=True)
        objects = json.loads(self.body)["objects"]
        for entry in objects:
            if entry["oid"] not in self.hub.lfs:
                entry["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{entry['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def handle_lfs_put(self):
        if _compute_sha256(self.body) != self.path_parameters["path"]:
            raise _HttpError(400, "BadDigest", "The content does not match its id")
        self.hub.lfs[self.path_parameters["path"]] = self.body
        return {}

    def handle_commit(self):
        repo = self.get_repo(write=True)
        files = dict(repo.files)
        for operation in map(json.loads, self.body.splitlines()):
            kind, value = operation["key"], operation["value"]
            if kind == "header":
                if value.get("parentCommit", repo.head) != repo.head:
                    raise _HttpError(412, "PreconditionFailed", "A commit has happened since")
            elif kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.hub.lfs[value["oid"]]
            elif kind == "deletedFolder":
                directory = PurePosixPath(value["path"])
                files = {
                    path: data for path, data in files.items() if directory not in PurePosixPath(path).parents
                }
            elif files.pop(value["path"], None) is None:
                raise _HttpError(404, "EntryNotFound", "A file with this name doesn't exist")
        repo.commit(files)
        repo_url = self.get_repo_url(self.path_parameters["type"], self.path_parameters["id"])
        return {"commitOid": repo.head, "commitUrl": f"{repo_url}/commit/{repo.head}"}

    def handle_resolve(self):
        repo, path = self.get_repo(), self.path_parameters["path"]
        if repo.gated and not (self.account and self.account.name in repo.accepted_users):
            raise _HttpError(
                403 if self.account else 401, "GatedRepo", "Access to this repository is restricted"
            )
        revision, files = self.get_snapshot()
        if path not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": revision}, b""
        data = files[path]
        headers = {
            "ETag": f'"{_compute_etag(path, data)}"',
            "X-Repo-Commit": revision,
            "Accept-Ranges": "bytes",
        }
        if not (requested := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, headers, data
        first, last = int(requested[1]), min(int(requested[2] or len(data)), len(data) - 1)
        if first > last:
            raise _HttpError(416, "BadRange", "The range starts past the end")
        return 206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]


def _compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def _compute_git_blob_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def _compute_etag(path, data):
    return _compute_sha256(data) if path.endswith(LFS_SUFFIXES) else _compute_git_blob_id(data)

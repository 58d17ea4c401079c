"""Uploads to the Hugging Face Hub that never modify files that tacverse did not write."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.store.card import CARD_FILENAME, CARD_MARKER, render_card
from tacverse_data.store.manifest import SHARD_PATH_PATTERN
from tacverse_data.store.reader import MANIFEST_FILENAME, Store
from tacverse_data.utils.hub import translate_hub_errors
from tacverse_data.utils.text import format_truncated_list
from tacverse_data.utils.validation import check_arguments

logger = logging.getLogger(__name__)

type RepoType = Literal["model", "dataset"]

_RETRY_ADVICE = "No local file has changed, and `tacverse push` can be run again."
_LOGIN_ADVICE = "Run `hf auth login` with a token that has write access."
# The README of a repository that was created on the Hub's website: empty, or only a license.
_PLACEHOLDER_CARD_PATTERN = re.compile(r"\s*(---\s+(license\w*:.*\s+)*---\s*)?")


@check_arguments
def push_store(store: str | Path, repo: str, *, public: bool = False) -> str:
    """Upload a store as a Hub dataset in one commit, and delete the repository's stale shards.

    Args:
        store: The store's directory or Hub id.
        repo: The destination repository id, `<namespace>/<name>`. It is created if it does not exist.
        public: Whether a new repository is public. An existing repository keeps its visibility.

    Returns:
        The repository's URL.

    Raises:
        InvalidArgumentError: An argument has the wrong type, or `repo` is not a valid repository id.
        TacverseError: The store is missing or corrupt, the token has no write access, the upload would
            overwrite files that tacverse did not write, or the upload failed.
    """
    _check_write_access(repo, "dataset")  # fails before the shards are hashed
    source = Store.open(store)
    source.check_not_empty()
    files: dict[str, Path | bytes] = {
        **{shard.path: source.get_verified_shard_path(shard) for shard in source.manifest.shards},
        MANIFEST_FILENAME: source.manifest.to_json().encode(),
        CARD_FILENAME: render_card(source.manifest, repo).encode(),
    }
    return upload_repository(
        repo,
        "dataset",
        files,
        is_managed_file=lambda path: bool(re.fullmatch(SHARD_PATH_PATTERN, path)),
        marker=CARD_MARKER,
        public=public,
    )


def upload_repository(
    repo_id: str,
    repo_type: RepoType,
    files: Mapping[str, Path | bytes],
    *,
    is_managed_file: Callable[[str], bool],
    marker: str,
    public: bool,
) -> str:
    """Upload `files` in one commit.

    Args:
        repo_id: The destination repository. It is created if it does not exist.
        repo_type: The repository type.
        files: The local path or the content of each file, by its path in the repository.
        is_managed_file: Whether an earlier upload may have written a path. Managed files that are not in
            `files` are deleted.
        marker: Text that every generated README contains. Existing files are replaced or deleted only if
            the repository's README contains it.
        public: Whether a new repository is public.

    Returns:
        The repository's URL.

    Raises:
        TacverseError: The upload is not allowed (see `check_upload_allowed`), or it failed.
    """
    _check_write_access(repo_id, repo_type)
    api = HfApi()
    with translate_hub_errors(repo_id, _RETRY_ADVICE):
        url = api.create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True)
        info = api.repo_info(repo_id, repo_type=repo_type)
        replaced_paths = _list_replaceable_files(
            repo_id, repo_type, lambda path: path in files or is_managed_file(path), marker, info.sha
        )
        if info.private == public:
            logger.warning(
                "%s exists and stays %s. Change that on its settings page.",
                repo_id,
                "private" if info.private else "public",
            )
        try:
            api.create_commit(
                repo_id,
                [
                    *(CommitOperationAdd(path, content) for path, content in files.items()),
                    *(CommitOperationDelete(path) for path in replaced_paths if path not in files),
                ],
                repo_type=repo_type,
                commit_message="Upload with tacverse",
                parent_commit=info.sha,  # makes the Hub reject the commit after a concurrent push
            )
        except (RuntimeError, ValueError) as error:  # a failed file upload, or invalid card metadata
            raise TacverseError(
                f"The upload to {repo_id} failed: {error.__cause__ or error}\n{_RETRY_ADVICE}"
            ) from error
    return str(url)


def check_upload_allowed(
    repo_id: str, repo_type: RepoType, is_managed_file: Callable[[str], bool], marker: str
) -> None:
    """Check that `upload_repository` with the same arguments is allowed, without modifying the Hub.

    Raises:
        TacverseError: `repo_id` is invalid, the token has no write access, or the upload would overwrite
            files that tacverse did not write.
    """
    if _check_write_access(repo_id, repo_type):
        with translate_hub_errors(repo_id):
            _list_replaceable_files(repo_id, repo_type, is_managed_file, marker)


def _check_write_access(repo_id: str, repo_type: RepoType) -> bool:
    """Raise unless the token can write to or create the repository. Returns whether the repository exists."""
    try:
        validate_repo_id(repo_id)
    except errors.HFValidationError as error:
        raise InvalidArgumentError(f"{repo_id!r} is not a valid Hub repository id. {error}") from error
    require(
        "/" in repo_id,
        f"{repo_id!r} has no namespace. Use <user or organization>/{repo_id}.",
        InvalidArgumentError,
    )
    require(get_token(), f"Cannot push to {repo_id}: you are not logged in to the Hub. {_LOGIN_ADVICE}")
    api = HfApi()
    with translate_hub_errors(repo_id):
        user = api.whoami()
        require(
            user.get("auth", {}).get("accessToken", {}).get("role") != "read",
            f"Cannot push to {repo_id}: the token is read-only. {_LOGIN_ADVICE}",
        )
        if api.repo_exists(repo_id, repo_type=repo_type):
            api.auth_check(repo_id, repo_type=repo_type, write=True)
            return True
    namespaces = [user["name"], *(org["name"] for org in user["orgs"] if org.get("roleInOrg") != "read")]
    require(
        repo_id.partition("/")[0].lower() in map(str.lower, namespaces),
        f"Cannot create {repo_id}: the token has write access only to {format_truncated_list(namespaces)}. "
        "Use one of these namespaces.",
    )
    return False


def _list_replaceable_files(
    repo_id: str,
    repo_type: RepoType,
    is_managed_file: Callable[[str], bool],
    marker: str,
    revision: str | None = None,
) -> list[str]:
    """Return the files that an upload would replace or delete. Raises if tacverse did not write them."""
    api, card = HfApi(), ""
    remote_paths = api.list_repo_files(repo_id, repo_type=repo_type, revision=revision)
    paths = [path for path in remote_paths if path == CARD_FILENAME or is_managed_file(path)]
    if CARD_FILENAME in paths:
        card_path = api.hf_hub_download(repo_id, CARD_FILENAME, repo_type=repo_type, revision=revision)
        card = Path(card_path).read_text("utf-8", "replace")
    conflicts = [
        path for path in paths if path != CARD_FILENAME or not _PLACEHOLDER_CARD_PATTERN.fullmatch(card)
    ]
    require(
        marker in card or not conflicts,
        f"{repo_id} contains files that tacverse did not write, and a push would replace "
        f"{format_truncated_list(conflicts)}. Push to a new or empty repository.",
    )
    return paths

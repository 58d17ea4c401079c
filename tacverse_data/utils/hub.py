"""Detection of Hugging Face Hub ids, and translation of Hub client errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tacverse_data.errors import TacverseError

_REPO_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FIX_BY_STATUS_CODE = {
    401: "The token is not valid: run `hf auth login`, and check HF_TOKEN.",
    403: "The token lacks permission: check the name, and run `hf auth login` with an authorized token.",
    412: "Another client pushed to the repository concurrently: try again.",
}


def is_hub_id(name: str | Path) -> bool:
    """Return whether `name` is a string of the form `namespace/name` that is not an existing local path."""
    return isinstance(name, str) and not Path(name).exists() and _REPO_ID_PATTERN.fullmatch(name) is not None


@contextmanager
def translate_hub_errors(repo_id: str, advice: str = "") -> Iterator[None]:
    """Convert Hub client errors to a `TacverseError` that states the fix, followed by `advice`."""
    import httpx2
    from huggingface_hub import errors

    def create_error(message: str) -> TacverseError:
        return TacverseError(f"{message} {advice}".strip())

    try:
        yield
    except errors.GatedRepoError as error:
        raise create_error(
            f"{repo_id} is gated. Accept its terms on its Hub page, as the user that `hf auth whoami` shows."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise create_error(
            f"{repo_id} is neither a local directory nor an accessible Hub repository. "
            "Check the name and `hf auth login`."
        ) from error
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, httpx2.TransportError) as error:
        raise create_error(
            f"The Hub cannot be reached for {repo_id}. Check the name, the network and HF_HUB_OFFLINE."
        ) from error
    except errors.HfHubHTTPError as error:
        status_code = error.response.status_code
        default_fix = "Try again later." if status_code >= 429 else "Check the name."
        raise create_error(
            f"The Hub returned HTTP {status_code} for {repo_id} "
            f"({error.server_message or error.response.reason_phrase}). "
            f"{_FIX_BY_STATUS_CODE.get(status_code, default_fix)}"
        ) from error

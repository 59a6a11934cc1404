"""Places on a disk or on S3, behind pathlib's interface.

Keys come only from the AWS environment variables and files, so no location of ours holds a secret.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar, cast
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from upath import UPath
    from zarr.storage import FsspecStore

Location = str | PathLike[str]
Item = TypeVar("Item")
Result = TypeVar("Result")
_REQUESTS = 8


class UnreachableError(ValueError):
    """A place could not be read or written. It is bad input, unless the place has worked before."""


def is_remote(location: Location) -> bool:
    return str(location).startswith("s3://")


def _on_s3(url: str) -> Path:
    parts = urlsplit(url)
    if "@" in parts.netloc or ":" in parts.netloc or parts.query or not parts.path.strip("/"):
        raise ValueError(
            "An S3 location is just s3://BUCKET/NAME. Put the keys and the server in "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if "::" in url:  # fsspec would take it for a chain of two locations.
        raise ValueError("An S3 name cannot hold two colons in a row. Choose another name.")
    try:
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError:
        raise ValueError('S3 needs the s3 extra. Install it with: pip install ".[s3]"') from None
    return cast(Path, UPath(url.rstrip("/"), use_listings_cache=False))  # Other processes write too.


def as_remote(path: Path) -> "UPath":
    """A path on S3 under its true type, which has a file system."""
    return cast("UPath", path)


def as_path(location: Location) -> Path:
    text = str(location)
    if is_remote(text):
        return _on_s3(text)
    # Through a file:// URL Zarr would write in place, and a kill could tear a chunk.
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    elif "://" in text:
        raise ValueError(f"{text.partition('://')[0]}:// is not supported. Use a path, or s3://BUCKET/NAME.")
    return Path(text).expanduser().resolve()


def lies_in(path: Path, other: Path) -> bool:
    """Whether it is the other path, or inside it."""
    return other in (path, *path.parents)


@contextmanager
def storage_faults() -> Iterator[None]:
    """S3's client has its own exceptions for an outage or missing keys. Here they become OSError."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp"):
            raise OSError(f"S3 failed: {error}") from None
        raise


@contextmanager
def reaching(path: Path, verb: str) -> Iterator[None]:
    """At first contact, a storage fault is bad input."""
    try:
        with storage_faults():
            yield
    except OSError as error:
        remedy = "Check the bucket and the AWS_ variables" if is_remote(path) else "Choose another path"
        reason = str(error.strerror or error).rstrip(".")
        raise UnreachableError(f"Cannot {verb} {path}: {reason}. {remedy}.") from None


def at_once(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over threads, since object storage answers each request slowly."""
    items = list(items)
    if len(items) < 2:
        return list(map(request, items))
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(request, items))


def make_folder(path: Path) -> None:
    if not is_remote(path):  # There, it would create a mistyped bucket.
        path.mkdir(parents=True, exist_ok=True)


def remove_file(path: Path) -> None:
    """If it is there. On S3, `unlink` would take its name for a pattern."""
    if is_remote(path):
        as_remote(path).fs.rm_file(str(path))
    else:
        path.unlink(missing_ok=True)


def read_at_once(path: Path) -> bytes:
    """On S3, `read_bytes` takes several requests, and fails if the file is rewritten between them."""
    return as_remote(path).fs.cat_file(str(path)) if is_remote(path) else path.read_bytes()


def existing_path(location: Location) -> Path:
    path = as_path(location)
    with reaching(path, "read"):
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise ValueError(f"There is no file or folder at {location}. Check the path.") from None
    return path


def file_stamp(location: Location) -> str:
    """Changes when any file at `location` is rewritten."""
    path = existing_path(location)
    if is_remote(path):
        found = sorted(as_remote(path).fs.find(str(path), detail=True).items())
        facts = [(name, file["size"], file["ETag"]) for name, file in found]
    else:
        files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
        facts = [
            (str(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns) for file in files
        ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def for_zarr(path: Path) -> "FsspecStore | Path":
    if not is_remote(path):
        return path
    from zarr.storage import FsspecStore

    from .s3 import file_system

    return FsspecStore(file_system(asynchronous=True), path=as_remote(path).path)


def open_for_ranges(path: Path) -> BinaryIO:
    """Without read-ahead, which on S3 would fetch megabytes for every small read."""
    return as_remote(path).open("rb", cache_type="none") if is_remote(path) else path.open("rb")

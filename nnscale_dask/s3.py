"""S3 as a disk behaves: a name means itself, and a folder does not contain itself. This needs the s3 extra."""

from collections.abc import Mapping

from s3fs import S3FileSystem


class LiteralS3(S3FileSystem):
    async def _expand_path(
        self,
        path: str | list[str],
        recursive: bool = False,
        maxdepth: int | None = None,
        assume_literal: bool = True,
    ) -> list[str]:
        """s3fs takes [ ] and * for a pattern, so deleting in run[1].zarr would delete in run1.zarr."""
        paths = [path] if isinstance(path, str) else path
        return await super()._expand_path(paths, recursive, maxdepth, assume_literal=True)

    async def _ls(
        self, path: str, detail: bool = False, refresh: bool = False, versions: bool = False
    ) -> list[Mapping[str, object]] | list[str]:
        """A console makes a folder as an empty object NAME/, which Zarr would descend into for ever."""
        marker = f"{self._strip_protocol(path)}/"
        listed = await super()._ls(path, detail=True, refresh=refresh, versions=versions)
        entries = [entry for entry in listed if entry["name"] != marker]
        return entries if detail else sorted(entry["name"] for entry in entries)


def file_system(*, asynchronous: bool = False) -> LiteralS3:
    return LiteralS3(use_listings_cache=False, asynchronous=asynchronous)

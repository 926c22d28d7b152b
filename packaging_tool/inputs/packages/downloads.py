"""Get exact files, with the user's credentials, into a folder of uv's cache."""

import base64
import hashlib
import http.client
import json
import netrc
import os
import re
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from packaging_tool.base import limits
from packaging_tool.base.errors import InputError
from packaging_tool.base.wording import without_credentials
from packaging_tool.inputs.model import reading

from .releases import File
from .uv import RefusedError, Uv

_URL = re.compile(r"https?://[^\s'\"]+")
_ALGORITHMS = ("sha256", "sha512", "sha384")
_REFUSALS = (401, 403, 404)  # some indexes hide a file from those who may not have it
_TRIES, _SECONDS, _CHUNK = 3, 60, 1 << 20


class Downloads:
    """`texts` may name indexes with their passwords, as the settings and the environment may."""

    def __init__(self, uv: Uv, texts: Iterable[str]) -> None:
        self._uv, self._environment = uv, uv.settings.environment
        variables = [text for name, text in self._environment.items() if name.startswith("UV_")]
        everything = " ".join([*texts, *variables, json.dumps(uv.settings.table, default=str)])
        self._indexes = _URL.findall(everything)
        self._names = {
            _origin(urlsplit(url)): name
            for name, url in re.findall(r"([\w.-]+)=(http\S+)", everything)
        }
        for index in uv.settings.table.get("index", ()):
            self._names[_origin(urlsplit(index["url"]))] = index.get("name", "")
        self._folder = uv.downloads

    def get(self, file: File) -> Path:
        url = urlsplit(file.url)
        if url.scheme == "file":
            path = Path(urllib.request.url2pathname(url.path))
            with reading(str(path)):
                _verify(file, path)
            return path
        # A file without a hash may have been built anew under its name.
        digest = next(filter(None, map(file.hashes.get, _ALGORITHMS)), "")
        key = hashlib.sha256((digest or file.url).encode()).hexdigest()[:32]
        path = self._folder / key / file.name
        if path.exists() and (digest or self._uv.settings.is_offline):
            return path
        if self._uv.settings.is_offline:
            raise InputError(
                f"{file.name} needs to be downloaded, and the network is not to be used"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            self._download(url, partial := Path(folder, file.name))
            _verify(file, partial)
            partial.replace(path)
        return path

    def _download(self, url: SplitResult, target: Path) -> None:
        problem = ""
        for authorization in self._authorizations(url):
            for _ in range(_TRIES):
                try:
                    return self._copy(url, authorization, target)
                except urllib.error.HTTPError as error:
                    error.close()
                    problem = f"HTTP {error.code}"
                    if error.code in _REFUSALS:
                        problem += "; it is not there, or the index refuses the credentials"
                        break
                except (OSError, http.client.HTTPException, ValueError) as error:
                    problem = str(getattr(error, "reason", error))
            else:
                break
        raise InputError(without_credentials(f"cannot download {url.geturl()}: {problem}"))

    def _copy(self, url: SplitResult, authorization: str, target: Path) -> None:
        if url.scheme not in ("http", "https"):
            raise ValueError("only files and HTTP are read")
        request = urllib.request.Request(url._replace(netloc=_origin(url)[1]).geturl())
        request.add_header("User-Agent", "packaging-tool")
        if authorization:  # which must not follow a redirection to another host
            request.add_unredirected_header("Authorization", authorization)
        opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=self._tls(url)))
        with opener.open(request, timeout=_SECONDS) as response, target.open("wb") as copy:
            while chunk := response.read(_CHUNK):
                copy.write(chunk)
                if copy.tell() > limits.FILE_BYTES:
                    limit = limits.FILE_BYTES >> 30
                    raise InputError(f"{target.name}: larger than the limit of {limit} GiB")

    def _tls(self, url: SplitResult) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if certificate := self._environment.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(certificate)
        insecure = self._environment.get("UV_INSECURE_HOST", "").split()
        insecure += self._uv.settings.table.get("allow-insecure-host", ())
        if {url.hostname, _origin(url)[1]} & {host.rpartition("://")[2] for host in insecure}:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def _authorizations(self, url: SplitResult) -> Iterator[str]:
        """Each that uv could have used for this host, and none."""
        alike = (each for each in map(urlsplit, self._indexes) if _origin(each) == _origin(url))
        logins = [
            (unquote(each.username), unquote(each.password or ""))
            for each in (url, *alike)
            if each.username is not None
        ]
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", self._names.get(_origin(url), "")).upper()
        named = [self._environment.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
        if any(named):
            logins.append((named[0], named[1]))
        with suppress(OSError, netrc.NetrcParseError):
            file = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
            if entry := netrc.netrc(file).authenticators(url.hostname or ""):
                logins.append((entry[0], entry[2]))
        for user, password in dict.fromkeys(logins):
            login = f"{user}:{password or self._from_the_keyring(url, user)}"
            yield f"Basic {base64.b64encode(login.encode()).decode()}"
        yield ""
        with suppress(RefusedError):  # what `uv auth login` has stored
            question = json.dumps({"uri": url.geturl()})
            answer = self._uv.run(["auth", "helper", "--protocol=bazel", "get"], text=question)
            yield from json.loads(answer)["headers"].get("Authorization", ())

    def _from_the_keyring(self, url: SplitResult, user: str) -> str:
        provider = self._uv.settings.table.get("keyring-provider")
        if self._environment.get("UV_KEYRING_PROVIDER", provider) != "subprocess":
            return ""
        for service in url._replace(netloc=_origin(url)[1]).geturl(), _origin(url)[1]:
            command = ["keyring", "get", service, user]
            found = subprocess.run(command, capture_output=True, text=True, check=False)
            if not found.returncode:
                return found.stdout.rstrip("\n")
        return ""


def _origin(url: SplitResult) -> tuple[str, str]:
    return url.scheme, url.netloc.rpartition("@")[2]


def _verify(file: File, path: Path) -> None:
    for algorithm in [name for name in _ALGORITHMS if name in file.hashes][:1]:
        with path.open("rb") as content:
            digest = hashlib.file_digest(content, algorithm).hexdigest()
        if digest != file.hashes[algorithm].lower():
            raise InputError(
                f"{file.name}: hash mismatch: its {algorithm} is {digest}, and "
                f"{file.hashes[algorithm]} is listed"
            )

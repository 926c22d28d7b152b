import os
import random
import struct
import zipfile

import pytest

from packaging_tool import PackagingToolError, audit
from tests.kit import TAG, check, only, pack


@pytest.fixture(scope="module")
def library(new_site):
    return new_site().library("libx.so", "int f(); int x = f();").read_bytes()


def assert_refused(path, *words):
    before = set(path.parent.iterdir())
    result = check(path, env={"TMPDIR": str(path.parent)})
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in (path.name, *words)), line
    assert set(path.parent.iterdir()) == before


def test_missing_path_and_empty_things(tmp_path):
    assert_refused(tmp_path / "absent.whl", "No such file")
    (tmp_path / "folder").mkdir()
    assert_refused(tmp_path / "folder", "empty")
    (tmp_path / "libempty.so").touch()
    assert_refused(tmp_path / "libempty.so", "empty")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tmp_path / "pipe", "not a regular file")


def test_a_loose_file_of_no_known_kind(tmp_path):
    (tmp_path / "pkg-1.0.tar.gz").write_bytes(b"\x1f\x8b\x08\0" + bytes(100))
    assert_refused(tmp_path / "pkg-1.0.tar.gz", "not a wheel")


def test_cut_wheel(tmp_path, library):
    wheel = pack(tmp_path / f"pkg-1-{TAG}.whl", {"pkg/libx.so": library})
    wheel.write_bytes(wheel.read_bytes()[:-200])
    assert_refused(wheel, "cut or corrupt")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("place", [42, 60, 900])
def test_damaged_member(tmp_path, library, compression, place):
    wheel = pack(tmp_path / f"pkg-1-{TAG}.whl", {"pkg/libx.so": library}, compression)
    data = bytearray(wheel.read_bytes())
    data[place] ^= 0xFF
    wheel.write_bytes(data)
    assert_refused(wheel, "pkg/libx.so", "corrupt")


@pytest.mark.parametrize("length", [4, 40, 200, 5000, -100])
def test_cut_library(tmp_path, library, length):
    (tmp_path / "libx.so").write_bytes(library[:length])
    assert_refused(tmp_path / "libx.so", "corrupt ELF")
    wheel = pack(tmp_path / f"p-1-{TAG}.whl", {"p/libx.so": library[:length]})
    finding = only(audit([wheel]), "unloadable-file")
    assert (finding.severity, finding.files) == ("error", ("p/libx.so",))


@pytest.mark.parametrize("name", ["../evil.so", "/etc/evil", "pkg/../../evil", "C:\\evil"])
def test_member_that_escapes(tmp_path, name):
    assert_refused(pack(tmp_path / f"pkg-1-{TAG}.whl", {name: b"x"}), "escapes")


def with_stated_size(path, data, size):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("pkg/libx.so", data)
        wheel.filelist[0].file_size = size
    return path


def test_member_sizes(tmp_path, library):
    path = tmp_path / f"pkg-1-{TAG}.whl"
    assert_refused(with_stated_size(path, library, 17 << 30), "limit of 16 GiB")
    assert_refused(with_stated_size(path, library, 1000), "more than its stated size")
    no_header = with_stated_size(path, b"\x7fELF" + bytes(9 << 20), 5 << 30)
    assert "no valid header" in only(audit([no_header]), "unloadable-file").message


def test_magic_followed_by_gigabytes_of_nothing(tmp_path):
    with (tmp_path / "libx.so").open("wb") as file:
        file.write(b"\x7fELF\x02\x01\x01")
        file.truncate(6 << 30)
    assert_refused(tmp_path / "libx.so", "corrupt ELF")


def test_damage_anywhere_is_an_error_or_a_report(tmp_path, library):
    rng, refused = random.Random(7), 0
    dynamic = library.rindex(struct.pack("<Q", 0x6FFFFEF5)) - 160
    for _ in range(400):
        data = bytearray(library)
        for _ in range(3):
            data[rng.choice([rng.randrange(4, 1400), dynamic + rng.randrange(400)])] = (
                rng.randrange(256)
            )
        (tmp_path / "libx.so").write_bytes(data)
        try:
            assert audit([tmp_path / "libx.so"]).checked
        except PackagingToolError as error:
            refused += "libx.so" in str(error)
    assert refused > 20


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("py3-none-any", {"pkg/__init__.py": b""}),
        ("cp311-cp311-macosx_11_0_arm64", {"pkg/_a.so": b"\xcf\xfa\xed\xfe" + bytes(60)}),
        ("cp311-cp311-win_amd64", {"pkg/_a.pyd": b"MZ" + bytes(60)}),
        (TAG, {"pkg/libx.so": b"INPUT(libx.so.1)\n"}),
    ],
)
def test_wheels_without_elf_pass_and_say_so(tmp_path, tag, files):
    result = check(pack(tmp_path / f"pkg-1-{tag}.whl", files))
    assert result.returncode == 0
    assert "holds no ELF" in result.stdout


@pytest.mark.parametrize(
    "source",
    [
        b"print 'ctypes.CDLL'",
        b"CDLL\0",
        b"CDLL = " + b"(" * 5000,
        b"CDLL" + b"+1" * 100_000,
        b"\xff CDLL",
    ],
    ids=["python2", "nul", "nested", "long", "bytes"],
)
def test_python_that_does_not_parse_passes(tmp_path, library, source):
    wheel = pack(tmp_path / f"pkg-1-{TAG}.whl", {"pkg/__init__.py": source, "pkg/libx.so": library})
    assert not audit([wheel]).fails()

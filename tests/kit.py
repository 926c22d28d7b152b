"""Compile small libraries, pack them into wheels, and load them for real."""

import base64
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[1]
SCRIPTS = Path(sysconfig.get_path("scripts"))
PYTHON_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON_TAG}-{PYTHON_TAG}-linux_{os.uname().machine}"

MANYLINUX = TAG.replace("linux", "manylinux_2_39")
GLOBAL = "import os, sys\nsys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)\n"
RESTORE = "sys.setdlopenflags(os.RTLD_NOW)\n"
_BINDING = re.compile(r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `([^']+)'")
_MODULE = """
#include <Python.h>
#ifdef __cplusplus
extern "C"
#endif
__attribute__((weak, visibility("hidden"))) void on_import(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", 0, -1};
PyMODINIT_FUNC PyInit_NAME(void) {
  if (on_import) on_import();
  return PyModule_Create(&definition);
}
"""
OPTION = """
#include "llvm/Support/CommandLine.h"
static llvm::cl::opt<bool> option("%s", llvm::cl::desc("an option"));
"""
USES_OPTIONS = "static int used = (llvm::cl::getRegisteredOptions(), 0);"


def run(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, errors="replace", **options)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def tool(*arguments, **options):
    return run(SCRIPTS / "packaging-tool", *arguments, **options)


def check(*arguments, **options):
    return run(SCRIPTS / "check-dup-symbols", *arguments, **options)


def check_json(*arguments, **options):
    result = check("--format", "json", *arguments, **options)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def predicted_bindings(*arguments):
    rows = json.loads(succeed(SCRIPTS / "packaging-tool", "bindings", "--format=json", *arguments))
    return {(row["from"], row["symbol"], row["to"]) for row in rows["bindings"]}


def verdicts(report, mildest="warning"):
    levels = ("note", "warning", "error")
    kept = levels[levels.index(mildest) :]
    return {(one.rule, str(one.severity)) for one in report.findings if one.severity in kept}


def only(report, rule):
    (finding,) = [one for one in report.findings if one.rule == rule]
    return finding


@functools.cache
def llvm_config(*words, version=19):
    return succeed(f"llvm-config-{version}", "--link-static", *words).split()


def llvm_headers(version=19):
    return [f"-I{llvm_config('--includedir', version=version)[0]}"]


def static_llvm(component="core", version=19):
    keep = ["-Wl,-u,LLVMContextCreate"] if component == "core" else []
    archives = llvm_config("--libfiles", component, version=version)
    system = llvm_config("--system-libs", component, version=version)
    return [*llvm_headers(version), *keep, *archives, "-Wl,--as-needed", *system]


def pack(path, files, compression=zipfile.ZIP_DEFLATED):
    """Write a wheel from a mapping of member names to bytes."""
    name, version, *_ = path.stem.split("-")
    info = f"{name}-{version}.dist-info"
    tag = "-".join(path.stem.split("-")[-3:])
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
    }
    rows = [f"{member},{digest(data)},{len(data)}\n" for member, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for member, data in files.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (0o100755 if data.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(entry, data, compression, 1)
    return path


def make_symbolic(path):
    """Sets DF_SYMBOLIC in a file that has DT_FLAGS. `-Bsymbolic` also drops the relocations."""
    with path.open("rb+") as file:
        dynamic = ELFFile(file).get_section_by_name(".dynamic")
        index = [tag["d_tag"] for tag in dynamic.iter_tags()].index("DT_FLAGS")
        file.seek(dynamic["sh_offset"] + index * dynamic["sh_entsize"] + 8)
        file.write(b"\2")


def digest(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _tag_for(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return "py3-none-any" if all(path.suffix == ".py" for path in files) else TAG


class Site:
    """A folder laid out like site-packages."""

    cache = None  # of objects, since LLVM's headers are slow to compile

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, text=""):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(text)
        return self / name

    def object(self, source, *flags, compiler="g++"):
        flags = [flag for flag in map(str, flags) if re.match(r"-[IDOfgm]|--target", flag)]
        key = hashlib.sha256(repr((source, flags, compiler)).encode()).hexdigest()
        path = self.cache / f"{key}.o"
        if not path.exists():
            language = ["-xc++", "-std=c++17"] if "++" in compiler else ["-xc"]
            words = [compiler, "-O2", "-fPIC", "-w", *flags, "-c", *language, "-", "-o", path]
            succeed(*words, input=source)
        return path

    def link(self, name, objects, *flags, needs=(), compiler="g++"):
        output = self / name
        output.parent.mkdir(parents=True, exist_ok=True)
        words = [compiler, *objects, "-o", output, *flags, "-Wl,--no-as-needed"]
        for need in needs:
            folder = os.path.relpath((self / need).parent, output.parent)
            words += [self / need, f"-Wl,-rpath,$ORIGIN/{folder}"]
        succeed(*words, "-Wl,--as-needed")
        return output

    def library(self, name, source="", *flags, extra=(), compiler="g++", **options):
        objects = [self.object(source, *flags, compiler=compiler), *extra]
        soname = f"-Wl,-soname,{Path(name).name}"
        return self.link(name, objects, "-shared", soname, *flags, compiler=compiler, **options)

    def module(self, name, source="", *flags, extra=(), **options):
        entry = _MODULE.replace("NAME", Path(name).name.partition(".")[0])
        entry = self.object(entry, f"-I{sysconfig.get_path('include')}", compiler="gcc")
        return self.library(name, source, *flags, extra=[entry, *extra], **options)

    def program(self, name, source="int main() {}", *flags, compiler="g++", **options):
        objects = [self.object(source, *flags, compiler=compiler)]
        return self.link(name, objects, *flags, compiler=compiler, **options)

    def script(self, text):
        """A linker flag for a version script."""
        path = self.cache / f"{hashlib.sha256(text.encode()).hexdigest()}.map"
        path.write_text(text)
        return f"-Wl,--version-script,{path}"

    def package(self, name, code=""):
        self.write(f"{name}/__init__.py", code)

    def importing(self, package, module="_m", is_global=False):
        """A package that imports its extension module, and leaves the flags as they were."""
        code = f"from . import {module}\n"
        self.package(package, GLOBAL + code + RESTORE if is_global else code)

    def unreachable(self, *names):
        """Linker flags that name these libraries, and give no path to them."""
        return ["-Wl,--no-as-needed", *(self / name for name in names)]

    def wheel(self, package, version="1.0", tag=TAG):
        paths = sorted(path for path in (self / package).rglob("*") if path.is_file())
        files = {str(path.relative_to(self.root)): path.read_bytes() for path in paths}
        return pack(self.root.parent / "dist" / f"{package}-{version}-{tag}.whl", files)

    def wheels(self):
        folders = [path for path in sorted(self.root.iterdir()) if path.is_dir()]
        return [self.wheel(path.name, tag=_tag_for(path)) for path in folders]

    def install(self, *wheels):
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                for member in archive.infolist():
                    Path(archive.extract(member, self.root)).chmod(member.external_attr >> 16)
        return self

    def copy_from(self, other):
        shutil.copytree(other.root, self.root, dirs_exist_ok=True, symlinks=True)
        return self

    def execute(self, *command, **environment):
        environment |= {"PYTHONDONTWRITEBYTECODE": "1", "LD_BIND_NOW": "1"}
        return run(*command, cwd=self.root, env=environment, timeout=120)

    def python(self, code, **environment):
        return self.execute(sys.executable, "-c", code, **environment)

    def real_bindings(self, code=None, command=None):
        """What the loader binds from one file of the site to another."""
        result = self.execute(*(command or (sys.executable, "-c", code)), LD_DEBUG="bindings")
        assert result.returncode == 0, result.stderr[-2000:]
        rows = _BINDING.findall(result.stderr)
        paths = {name: (self / name).resolve() for name in {n for row in rows for n in row[:2]}}
        inside = {
            name: str(path.relative_to(self.root))
            for name, path in paths.items()
            if path.is_relative_to(self.root)
        }
        return {
            (inside[source], symbol, inside[target])
            for source, target, symbol in rows
            if source in inside and target in inside and inside[source] != inside[target]
        }

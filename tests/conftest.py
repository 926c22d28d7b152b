import pytest

from tests.index import LocalIndex
from tests.kit import GLOBAL, OPTION, Site, static_llvm


@pytest.fixture(scope="session", autouse=True)
def object_cache(tmp_path_factory):
    Site.cache = tmp_path_factory.mktemp("objects")


@pytest.fixture(autouse=True)
def away_from_our_own_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


@pytest.fixture(scope="session")
def new_site(tmp_path_factory, object_cache):
    return lambda: Site(tmp_path_factory.mktemp("shared") / "site")


@pytest.fixture(scope="session")
def aborting(new_site):
    """`import pkg` loads two exported copies of LLVM globally."""
    site = new_site()
    for name in ("a", "b"):
        site.module(f"pkg/_{name}.so", OPTION % f"option-{name}", *static_llvm())
    site.package("pkg", GLOBAL + "from . import _a, _b\n")
    return site


@pytest.fixture(scope="session")
def aborting_wheel(aborting):
    return aborting.wheel("pkg")


@pytest.fixture(scope="session")
def mixing(new_site):
    """`import left, right` crashes: two builds of a small library that nobody has data on."""
    site = new_site()
    source = """
        struct Ops { %s int (*run)(void); };
        static int run(void) { return 0; }
        struct Ops tiny_ops = {.run = run};
        void on_import(void) { tiny_ops.run(); }
    """.replace("void on_import", '__attribute__((visibility("hidden"))) void on_import')
    site.module("left/_a.so", source % "long padding;", compiler="gcc")
    site.module("right/_b.so", source % "", compiler="gcc")
    restore = "sys.setdlopenflags(os.RTLD_NOW)\n"
    site.package("left", f"{GLOBAL}from . import _a\n{restore}")
    site.package("right", "from . import _b\n")
    return site


@pytest.fixture(scope="session")
def mixing_wheels(mixing):
    return mixing.wheels()


@pytest.fixture
def index(tmp_path, monkeypatch):
    """alpha loads beside beta 1 and 2, and not beside 3 and 4. app requires both."""
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    local = LocalIndex(tmp_path)
    local.alpha = local.wheel("alpha", "1", "libshared.so.1")
    sonames = ["libbeta.so.1", "libbeta.so.2", "libshared.so.1", "libshared.so.1"]
    local.beta = {n: local.wheel("beta", str(n), name) for n, name in enumerate(sonames, 1)}
    local.wheel("app", "1", requires=["alpha", "beta"])
    return local

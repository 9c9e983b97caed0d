"""Real projects to debug: where each comes from, the bug to plant, and how its tests run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Bug:
    file: str
    symbol: str
    """After its first mention in the file, the first `right` becomes `wrong`."""
    right: str
    wrong: str


@dataclass(frozen=True)
class Project:
    name: str
    fetch: str
    """A script that fills the current folder."""
    bug: Bug
    test_file: str
    suite: str
    """Names every test."""
    brief_suite: str
    near_tests: str
    failure: tuple[str, str]
    """Patterns whose group is a failing test's name, and its assertion."""


def _wheel(package: str) -> str:
    """Copied, since a bug planted in a hard link would be in the cache of uv too."""
    return (
        "uv venv -q .venv --python $PYTHON && uv pip install -q --python .venv pytest==9.2.0"
        f" && uv pip install -q --python .venv --link-mode=copy --target . {package}"
    )


def _zod(runner: str, settings_file: str, settings: str) -> str:
    return (
        f"npm install --silent --prefix . zod@3.25.76 {runner} && cp -r node_modules/zod/src ."
        f" && echo '{settings}' > {settings_file}"
    )


def _crate(name: str) -> str:
    """Debian's copy, without the benchmarks, which need further crates, or fatal warnings."""
    return (
        f"apt-get download -qq librust-{name}-dev && dpkg -x *.deb deb"
        " && cp -r deb/usr/share/cargo/registry/*/* . && rm -rf deb *.deb debian benches"
        r" && sed -i '/^\[\[bench\|^\[dev-dependencies/,/^$/d' Cargo.toml"
        " && sed -i '/deny(warnings)/d' src/lib.rs"
    )


def _go_package(path: str) -> str:
    return (
        f'cp "$(go env GOROOT)"/src/{path}/*.go . && chmod u+w *.go && rm -f example*'
        " && go mod init example.com/debugged"
    )


_PYTEST = ".venv/bin/python -m pytest"
_PYTEST_FAILURE = (r"^FAILED \S+::(\w+)", r"^E +(.+)")
_CARGO_FAILURE = (r"^---- (\S+) stdout", r"panicked at .+\n((?:assertion.*\s+)?.{1,100})")
_GO_FAILURE = (r"--- FAIL: (\S+)", r"^ +\w+_test.go:\d+: (.{1,100})")
_JEST_SETTINGS = """module.exports = {
  roots: ["src/v3"],
  transform: {"[.]ts$": ["babel-jest", {
    presets: ["@babel/preset-typescript"], plugins: ["@babel/plugin-transform-modules-commonjs"],
  }]},
  moduleNameMapper: {"^zod/v3$": "<rootDir>/src/v3", "^([.].*)[.]js$": "$1"},
}"""
_VITEST_SETTINGS = """export default {
  test: {
    include: ["src/v4/classic/**/*.test.ts"],
    exclude: ["**/{datetime,file}.test.ts"],
    isolate: false,
    alias: {"zod/v4": import.meta.dirname + "/src/v4"},
  },
}"""

TUNING = [
    Project(
        "networkx-pytest",
        _wheel("networkx==3.6.1"),
        Bug("networkx/algorithms/shortest_paths/weighted.py", "vu_dist", "== seen", "!= seen"),
        "networkx/algorithms/shortest_paths/tests/test_weighted.py",
        f"{_PYTEST} -v networkx/algorithms/shortest_paths networkx/algorithms/tree",
        f"{_PYTEST} -q networkx/algorithms/shortest_paths networkx/algorithms/tree",
        f"{_PYTEST} -v networkx/algorithms/shortest_paths/tests/test_weighted.py",
        _PYTEST_FAILURE,
    ),
    Project(
        "zod3-jest",
        _zod("jest@30 @babel/preset-typescript@7", "jest.config.cjs", _JEST_SETTINGS)
        + " && sed -i /vitest/d src/v3/tests/*.ts",
        Bug("src/v3/types.ts", "floatSafeRemainder", " > ", " < "),
        "src/v3/tests/number.test.ts",
        "npx jest --verbose",
        "npx jest",
        "npx jest --verbose number primitive",
        (r"^  ● (?!Console)(.+)", r"^ +((?:Received|\w*Error:).{1,100})"),
    ),
    Project(
        "regex-syntax-cargo",
        _crate("regex-syntax"),
        Bug("src/ast/mod.rs", "is_valid", "s > e", "s < e"),
        "src/ast/print.rs",
        "cargo test --offline",
        "cargo test --offline -q --lib",
        "cargo test --offline --lib translate",
        _CARGO_FAILURE,
    ),
    Project(
        "csv-go",
        _go_package("encoding/csv"),
        Bug("reader.go", "TrimLeadingSpace {", "pos.col += i", "pos.col -= i"),
        "reader_test.go",
        "go test -v -count=6 -cover ./...",
        "go test ./...",
        "go test -v -run TestRead",
        _GO_FAILURE,
    ),
]

# Their output is not to be looked at when tools/output.py is tuned.
HELD_OUT = [
    Project(
        "toolz-pytest",
        _wheel("toolz==1.2.0"),
        Bug("toolz/itertoolz.py", "sliding_window(n", "(it, i)", "(it, i + 1)"),
        "toolz/tests/test_itertoolz.py",
        f"{_PYTEST} -v --doctest-modules --color=yes toolz",
        f"{_PYTEST} --doctest-modules toolz",
        f"{_PYTEST} -vv -l toolz/tests/test_itertoolz.py",
        _PYTEST_FAILURE,
    ),
    Project(
        "zod4-vitest",
        _zod("vitest@3", "vitest.config.mjs", _VITEST_SETTINGS),
        Bug("src/v4/core/checks.ts", "ZodCheckLessThan", "value <= def", "value < def"),
        "src/v4/classic/tests/number.test.ts",
        "npx vitest run --reporter=verbose string number object error union record refine tuple",
        "npx vitest run",
        "npx vitest run number",
        (r"^ FAIL .+ > (.+)", r"^(\w*Error: .{1,100})"),
    ),
    Project(
        "httparse-cargo",
        _crate("httparse"),
        Bug("src/lib.rs", "parse_code(bytes: ", "* 100", "* 101"),
        "tests/uri.rs",
        "cargo test --offline --no-fail-fast",
        "RUST_BACKTRACE=1 cargo test --offline -q",
        "cargo test --offline --lib",
        _CARGO_FAILURE,
    ),
    Project(
        "xml-go",
        _go_package("encoding/xml"),
        Bug("xml.go", "isInCharacterRange(r rune", "0x09", "0x08"),
        "xml_test.go",
        "go test -v ./...",
        "go test ./...",
        "go test -v -run 'Token|Escape|Unmarshal'",
        _GO_FAILURE,
    ),
]

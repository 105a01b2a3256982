"""Fetching a board from a local git server that turns some requests away, as GitHub does anonymous ones."""

import os
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from pipeline import UserError
from pipeline.boards import build_board
from pipeline.boards.git import HOST, WAITS, Source

FILES = {f"{number}.csv": f"{number}\n" for number in range(250)}
NOTICE = b"ERR GitHub is temporarily limiting some unauthenticated downloads to protect the stability of the platform."
ADVERTISEMENT = {"Content-Type": "application/x-git-upload-pack-advertisement"}
REFUSALS = {
    "in words": (200, ADVERTISEMENT, b"%04x%s" % (len(NOTICE) + 4, NOTICE)),
    "429": (429, {}, b""),
    "401": (401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Each fetch begins with one."""
        self.server.fetches += 1
        self.reply(*self.server.refusal(self.server.fetches) or self.from_git())

    def do_POST(self):
        self.reply(*self.from_git())

    def from_git(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        env = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
        env |= {"GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1", "REQUEST_METHOD": self.command}
        env |= {"PATH_INFO": url.path, "QUERY_STRING": url.query, "CONTENT_TYPE": self.headers.get("Content-Type", "")}
        said = subprocess.run(["git", "http-backend"], input=body, env=os.environ | env, capture_output=True).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body

    def reply(self, status, headers, body):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Its `recipe` takes every file at the newest commit, and one at the commit before."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        (config := tmp_path / "gitconfig").write_text(
            f'[url "http://127.0.0.1:{server.server_port}/"]\ninsteadOf = {HOST}\n'
            "[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n[user]\nname = a\nemail = a@example.org\n"
        )
        for name, value in {"GIT_CONFIG_GLOBAL": config, "GIT_CONFIG_NOSYSTEM": 1, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, str(value))
        (repository := tmp_path / "host" / "some" / "data").mkdir(parents=True)
        commits = []
        for files in ({"0.csv": "older\n"}, FILES):
            for name, text in files.items():
                (repository / name).write_text(text)
            for arguments in ("init", "add .", "commit -m data", "rev-parse HEAD"):
                said = subprocess.run(["git", "-C", repository, *arguments.split()], capture_output=True, text=True)
            commits.append(said.stdout.strip())

        def recipe(git):
            yield from git.files(source := Source("some/data", commits[1], "Some counts"), ".*")
            yield "older.csv", git.read(replace(source, commit=commits[0]), "0.csv")

        server.root, server.recipe, server.fetches, server.refusal = tmp_path / "host", recipe, 0, lambda _: None
        server.waits = []
        monkeypatch.setattr("pipeline.boards.git.sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_whole(board):
    assert {path.name: path.read_text() for path in board.glob("*.csv")} == FILES | {"older.csv": "older\n"}
    assert list(board.parent.iterdir()) == [board]


def test_hundreds_of_files_take_one_request_and_an_earlier_commit_none(github, tmp_path):
    build_board(github.recipe, board := tmp_path / "boards" / "board", 60)
    assert_whole(board)
    assert github.fetches == 3  # the history, the files, and the older file


@pytest.mark.parametrize("refusal", [*REFUSALS.values(), (502, {}, b"")], ids=[*REFUSALS, "502"])
def test_a_refusal_is_waited_out(refusal, github, tmp_path, caplog):
    github.refusal = lambda fetch: refusal if fetch in (2, 3) else None
    build_board(github.recipe, board := tmp_path / "boards" / "board", 60)
    assert_whole(board)
    assert github.waits == list(WAITS[:2])
    assert ("GitHub is limiting anonymous downloads" in caplog.text) == (refusal[0] != 502)


def test_a_lasting_refusal_is_named_and_the_next_run_resumes(github, tmp_path):
    github.refusal = lambda fetch: REFUSALS["in words"] if fetch > 2 else None
    with pytest.raises(UserError, match=r"(?s)GitHub is limiting anonymous downloads.*to resume") as caught:
        build_board(github.recipe, board := tmp_path / "boards" / "board", 60)
    assert "offline" not in str(caught.value) and not board.exists()
    github.fetches = 0
    build_board(github.recipe, board, 60)
    assert_whole(board)
    assert github.fetches == 1


def test_offline_is_said_at_once(github, tmp_path):
    github.shutdown()
    github.server_close()
    with pytest.raises(UserError, match="Is this machine offline"):
        build_board(github.recipe, tmp_path / "board", 60)
    assert not github.waits

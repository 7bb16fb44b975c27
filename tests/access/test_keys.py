"""The first key, and `nextbuy keys`."""

import stat
from concurrent.futures import ThreadPoolExecutor

from store.keys import FIRST_KEY_FILE, create_first_key, key_digest, list_keys, signing_secret
from tests.support.nextbuy import Installation
from tests.support.processes import wait_until


def test_starts_that_race_agree_on_one_first_key_and_one_secret(database, tmp_path):
    def start(number):
        return create_first_key(database, tmp_path / str(number)), signing_secret(database)

    with ThreadPoolExecutor(4) as pool:
        paths, secrets = zip(*pool.map(start, range(4)), strict=True)
    [path] = filter(None, paths)
    assert list(tmp_path.glob(f"*/{FIRST_KEY_FILE}")) == [path]
    assert [key.digest for key in list_keys(database)] == [key_digest(path.read_bytes().strip())]
    assert len(set(secrets)) == 1


def test_a_keys_life_from_the_first_start_to_its_revocation(tmp_path):
    installation = Installation(tmp_path, api_key=None, log_level="debug")
    with installation.serve(workers=2) as server:

        def statuses(credential):
            headers = {"Authorization": f"Bearer {credential}"}
            return {client.get("/trending", headers=headers).status_code for client in server.clients}

        saved = tmp_path / "data" / FIRST_KEY_FILE
        first = saved.read_text().strip()
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        assert server.log.count(str(saved)) == 1
        assert statuses(first) == {200}

        key = installation.run("keys", "create", "shop [eu]").stdout.strip()
        wait_until(lambda: statuses(key) == {200})
        with server.connect(key) as backend:
            token = backend.ok("POST", "/tokens", {"user_id": "ada"})["token"]
        assert statuses(token) == {200}

        listing = installation.run("keys", "list").stdout
        [key_id] = [
            line.split()[0] for line in listing.splitlines() if "shop [eu]" in line and "read, write" in line
        ]
        installation.run("keys", "revoke", key_id)
        wait_until(lambda: statuses(key) == {401})
        assert (statuses(token), statuses(first)) == ({401}, {200})

    kept = b"".join(path.read_bytes() for path in (tmp_path / "data").glob("nextbuy.db*"))
    for secret in (first, key, token):
        assert secret not in server.log + listing
        assert secret.encode() not in kept


def test_revoking_an_unknown_key_says_how_to_find_the_id(embedded):
    done = embedded.run("keys", "revoke", "nothing", check=False)
    assert done.returncode == 1
    assert "nextbuy keys list" in done.stderr

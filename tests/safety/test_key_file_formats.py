"""What is masked of a key file, in each format as people save it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base import masking
from orkas_host.base.secret_table import Secret, SecretTable
from orkas_host.safety.key_files.detection import is_key_file_name
from orkas_host.safety.key_files.values import secrets_of_file

BODY = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj", "n4Zk2Q=="]
PEM = "-----BEGIN PRIVATE KEY-----\n{}\n{}\n-----END PRIVATE KEY-----\n"

# What stands between « and » must be masked, and nothing else.
FILES = {
    ".env": f"""# The shop's settings. Password: ask Ann
PORT=3000
DEBUG=true
NODE_ENV=production
TOKEN_TTL=86400000
JWT_EXPIRES_IN=7d
PASSWORD_MIN_LENGTH=8
USE_TOKEN=1
JWT_ALGORITHM=HS256
KEY_ENCODING=base64
PASSWORD_HASH_ALGO=sha256
PASSWORD_FIELD=password_hash
DB_DRIVER=postgresql+psycopg2
DB_COLLATION=utf8mb4_unicode_ci
CACHE_BACKEND=redis://app:«c4che-pw»@cache
PASSWORD_REQUIRED=true
PASSWORD_FILE=passwords
PASSWORD_RESET_ROUTE=reset-password
SESSION_COOKIE=sessionid
ERLANG_COOKIE=«mymonstercookie»
API_KEY_HEADER=X-Api-Key
SECRET_HEADER=«Yq8vK2mPx7Lw4Rt9»
PASSWORD_BROKER=«Tr0ub4dor&3x»
PASSWORD_ENCRYPTION=scram-sha-256
SHOP_URL=postgres://shop:«shop»@db/shop
DB_PASSWORD_PROD=«Summer-2024»
PASSWORD_GMAIL=«correcthorse»
DB_PROD=«Zq8vK2mPx7Lw4Rt9»
REDIS_AUTH=«opensesame»
ADMIN=ann2@example.com
CACHE=redis01.internal:6379
SITE=https://example.com/shop
KEY_FILE=./keys/a.pem
API_KEY=your-api-key-here
OPENAI_API_KEY=sk-...
OTHER_TOKEN=<fill in>
SMTP_PASSWORD=changeme
EMPTY_PASSWORD=
SSH_KEY="-----BEGIN PRIVATE KEY-----\\npaste the lines\\n-----END PRIVATE KEY-----"
COPY_PASSWORD=${{DB_PASSWORD}}
POSTGRES_USER=postgres
POSTGRES_PASSWORD=«postgres»
export DB_PASSWORD = "«tr0ub4dor & 3»"  # since May
MAIL_PASS='«it#s-s3cret»'
ESCAPED_SECRET="«a\\"b\\\\c-9182»"
PIN=«4821»
REDIS_PASSWORD=«hunter2» # old
# OLD_API_KEY=«k9Xv72mQp0Lz»
STRIPE=«Zq8vK2mP/x7Lw4Rt9+Bn3c==»
DATABASE_URL=postgres://app:«p%40ss-w0rd»@db:5432/app
LOCAL_URL=postgres://postgres:«postgres»@localhost/postgres
DSN=Server=db;User Id=sa;Password=«Sql!2024x»;Encrypt=true
SIGNING_KEY="{PEM.format(*(f"«{line}»" for line in BODY))}"
""",
    "credentials.json": '{\n "port": 5432, // ours\n'
    ' "db": {"password": "«pa\\u00dfw0rt\\/1»", "pin": «48213»},\n'
    ' "token": null,\n "type": "service_account",\n "private_key": '
    + json.dumps(PEM.format(*(f"«{line}»" for line in BODY)), ensure_ascii=False)
    + ",\n}",
    "secrets.json": '{"user":"ann","password":"«root»","port":80,"api_key":"«b7Hq20xLmm»", "torn',
    "secrets.yaml": "host: db\npassword: '«it''s m1ne»'\n---\napi_token: >-\n  «folded-t0ken»\nenv:\n"
    "  - name: DB_PASSWORD\n    value: «admin»\n  - name: MODE\n    value: fast\n",
    "secrets.toml": '[db]\nport = 5432\npassword = """\n«two w0rds»"""\nmail = { token = "«t0k-in-line»" }\n',
    "credentials": "[default]\nregion = eu-west-1\naws_secret_access_key = «wJalrXUtnFEMI/K7MDENG»\n",
    "secrets.ini": "; ours\n[db]\nuser: ann\npassword: «c0lon-style»\n",
    ".npmrc": "save-exact=true\n//npm.example.com/:_authToken=«npm_a1B2c3D4e5»\n_auth=«YW5uOmh1bnRlcjI=»\n",
    ".netrc": "machine a.example login ann password «n3trc-pw»\nmachine b\n  login bob\n  password «bob»\n",
    ".pgpass": "# host:port\ndb:5432:*:ann:«pg\\:pa55»\nlocalhost:*:postgres:postgres:«postgres»\n",
    ".git-credentials": "https://ann:«g1t-pa55»@git.example.com\n",
    "server.pem": "-----BEGIN CERTIFICATE-----\nMIIDdzCCAl+gAwIBAgIEAgAAuTANBgkq\n-----END CERTIFICATE-----\n"
    + PEM.format(*(f"«{line}»" for line in BODY)),
    "master.key": "«0f1e2d3c4b5a69788796a5b4c3d2e1f0»",
    "token.txt": "«dG9rZW4tb2YtbWluZQ==»\n",
    "passwords.csv": "site;user;password\nbank;ann;«B4nk-pw»\n",
    "tokens.csv": "token,count\nthe,9\nFunction,3\n##ization,2\nUSDT,1\n«xKfTqLmZpRwa»,1\n«t0k-91827»,1\n",
    "tokens.json": '{"blue": {"value": "#0044ff80"}, "gap": {"value": "0.875rem"}}',
}
SAVED = {
    "plainly": lambda text: text,
    "by Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


def masked_with(secrets, text):
    table = SecretTable(secrets)
    with masking.for_workspace(lambda: table):
        return masking.masked(text)


@pytest.mark.cheap
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_the_secrets_are_masked_and_the_settings_are_not(name, saved):
    parts = SAVED[saved](FILES[name]).replace("»", "«").split("«")
    text = "".join(parts)
    assert is_key_file_name(name)
    assert masked_with(secrets_of_file(name, text), text) == "[secret]".join(parts[::2])


def test_an_everyday_value_is_masked_only_as_that_variables_value():
    secrets = secrets_of_file(
        "/shop/.env", "POSTGRES_PASSWORD=postgres\nMQ_PASSWORD=shop\nA_PASSWORD=swordfish"
    )
    for text in (
        '"POSTGRES_PASSWORD": "{}"',
        "POSTGRES_PASSWORD: {}",
        "\x1b[1mPOSTGRES_PASSWORD\x1b[m\x1b[K={}",
    ):
        assert masked_with(secrets, text.format("postgres")) == text.format("[secret]")
    untouched = "image: postgres\nPOSTGRES_USER=postgres\ncd /shop\nPOSTGRES_PASSWORD=postgres2 swordfishes"
    assert masked_with(secrets, untouched) == untouched
    assert masked_with(secrets, "swordfish\n") == "[secret]\n"


def test_words_under_a_settings_name_are_not_masked():
    secrets = secrets_of_file(".env", "DB_PASSWORD_PROD=Summer-2024\nPASSWORD_RESET_PAGE=recover-account")
    assert masked_with(secrets, "Summer-2024 recover-account") == "[secret] recover-account"


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=«dragon»",
        "DB_PASS=«Bello»",
        "PIN=«4821»",
        "URL=mysql://ann:«mango»@db",
        "PASSWORD_GMAIL=«palomino»",
    ],
)
def test_a_short_password_is_masked_without_its_name(line):
    before, password, after = line.replace("»", "«").split("«")
    secrets = secrets_of_file(".env", before + password + after)
    assert masked_with(secrets, f"{password}\n{password}s") == f"[secret]\n{password}s"


def test_a_translation_is_no_key_file():
    assert not is_key_file_name("/shop/locales/en/password.json")
    assert not is_key_file_name("i18n/pt-BR/reset-password.yml")
    assert is_key_file_name("/shop/locales/credentials.json")
    assert is_key_file_name("/shop/locales/en/.env")


@pytest.mark.parametrize(
    "name",
    [
        "example.env",
        ".env.local.example",
        ".env.dist",
        "env.d.ts",
        "env.mjs",
        "env.go",
        "id_rsa.pub",
        "tokens.py",
    ],
)
def test_an_example_or_source_code_is_no_key_file(name):
    assert not is_key_file_name(name)


@given(st.sampled_from([*FILES]), st.data())
def test_no_damage_to_a_file_fails_a_call(name, data):
    at = data.draw(st.integers(0, len(FILES[name])))
    noise = data.draw(st.text("\"'\\\n{}[]:=&*!#%- a1\udcff", max_size=6))
    SecretTable(secrets_of_file(name, FILES[name][:at] + noise + FILES[name][at:]))


@given(st.lists(st.sampled_from(["PW=", "pg", "48213", "4", " ", "é", "x", "long-0ne"])), st.integers(1, 9))
def test_a_stream_gives_what_the_whole_text_does_however_it_is_cut(pieces, size):
    table = SecretTable([Secret("pg", after_name="PW"), Secret("48213", as_token=True), Secret("long-0ne")])
    data, stream = "".join(pieces).encode(), masking.MaskedStream()
    with masking.for_workspace(lambda: table):
        output = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
        assert output + stream.feed(b"") == masking.masked_bytes(data)


def test_overlapping_secrets_show_no_part_and_a_mask_is_not_masked_again():
    secrets = [
        Secret("abcdef-12"),
        Secret("f-123456"),
        Secret("secret"),
        *(Secret(f"n{n:06}") for n in range(400)),
    ]
    assert masked_with(secrets, "abcdef-123456 [secret] secret n000399") == " ".join(["[secret]"] * 4)


def test_a_local_servers_own_key_stays_in_the_link_to_its_page_alone():
    key = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
    text = f"{key} http://localhost:6000/?key={key} https://example.com/?key={key}"
    own, users = (secrets_of_file(path, key) for path in ("/app/.tool/state/.last-token", "/app/token"))
    assert (masked_with(own, text).count(key), masked_with(users, text).count(key)) == (1, 0)

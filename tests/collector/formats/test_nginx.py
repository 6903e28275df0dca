import socket
import subprocess
import time

import pytest

COMBINED = """'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent\""""
FORMATS = {
    "main": f"""log_format main {COMBINED} "$http_x_forwarded_for"';""",
    "json": """log_format json escape=json '{"time":"$time_iso8601","remote_addr":"$remote_addr","host":"$host",'
        '"request":"$request","status":$status,"bytes":$body_bytes_sent,"referer":"$http_referer",'
        '"user_agent":"$http_user_agent","x_forwarded_for":"$http_x_forwarded_for"}';""",
    "own": """log_format own '$msec $host $remote_addr:$remote_port $http_x_forwarded_for $request_method '
        '$request_uri $status/$body_bytes_sent rt=$request_time ref=$http_referer agent=$http_user_agent';""",
}
REQUESTS = [
    b'GET /a?b=1 HTTP/1.0\r\nHost: shop.example\r\nUser-Agent: A "b" \xff\r\nReferer: http://shop.example/\r\n'
    b"X-Forwarded-For: 198.51.100.7, 10.0.0.2\r\n\r\n",
    b'GET /"caf\xe9 HTTP/1.0\r\n\r\n',
    b"\x16\x03\x01\r\n\r\n",
]


@pytest.fixture(scope="module")
def logs(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    temporary = "".join(f"{kind}_temp_path t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    written = "".join(f"access_log {name}.log {name};" for name in ("combined", *FORMATS))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {temporary} {''.join(FORMATS.values())}"
        f" {written} server {{ listen 127.0.0.1:{address[1]}; return 200 hello; }} }}"
    )
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            while not (folder / "pid").exists():
                assert nginx.poll() is None
                time.sleep(0.02)
            for request in REQUESTS:
                with socket.create_connection(address, 10) as client:
                    client.sendall(request)
                    while client.recv(4096):
                        pass
        finally:
            nginx.terminate()
    return folder


@pytest.mark.parametrize(
    ("name", "is_given"), [("combined", False), ("main", False), ("json", False), *((name, True) for name in FORMATS)]
)
def test_what_nginx_writes_is_read(logs, read, name, is_given):
    log = read((logs / f"{name}.log").read_bytes(), log_format=FORMATS[name] if is_given else None)
    first, second, greeting = log.rows
    assert abs(first["time"] - time.time()) < 600
    assert (first["page"], first["status"], first["bytes"], first["ip"]) == ("/a?b=1", 200, 5, "127.0.0.1")
    assert (first["referrer"], first["user_agent"][:2]) == ("http://shop.example/", "A ")
    assert first.get("forwarded") == (None if name == "combined" else "198.51.100.7, 10.0.0.2")
    assert first.get("host") == ("shop.example" if name in ("json", "own") else None)
    assert (second["page"].upper().replace('"', "%22"), second["user_agent"]) == ("/%22CAF%E9", "-")
    assert (greeting["method"], greeting["status"]) == ("-", 400)

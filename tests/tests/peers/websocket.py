"""Echoes WebSocket messages: in the clear on the first port, and under TLS on the second."""

import asyncio
import ssl
import sys
from http import HTTPStatus

import websockets


async def echo(socket):
    await socket.send("welcome")
    async for message in socket:
        await (await socket.ping())
        await socket.send(message)


async def refuse_private(path, _headers):
    if path == "/private":
        return HTTPStatus.FORBIDDEN, [], b"members only"


async def main(plain_port, tls_port):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    # A client that offered HTTP/2 would be given it, and could not upgrade.
    tls.set_alpn_protocols(["h2", "http/1.1"])
    settings = dict(host="127.0.0.1", max_size=None, process_request=refuse_private)
    await websockets.serve(echo, port=plain_port, **settings)
    await websockets.serve(echo, port=tls_port, ssl=tls, **settings)
    await asyncio.Future()


asyncio.run(main(*map(int, sys.argv[1:])))

"""A gRPC server on the address in its argument. Messages are raw bytes, so it needs no protoc."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


def reverse(message, context):
    context.set_trailing_metadata([("length", str(len(message)))])
    return message[::-1]


def chat(messages, context):
    for message in messages:
        yield message.upper()


def refuse(messages, context):
    context.abort(grpc.StatusCode.PERMISSION_DENIED, "not today")


def watch(messages, context):
    ended = threading.Event()
    context.add_callback(lambda: print("the watch has ended", flush=True))
    context.add_callback(ended.set)
    yield b"watching"
    ended.wait()


def check_health(message, context):
    # Field 1 of the request names a service, and field 1 of the response is its status.
    statuses = {b"": b"\x08\x01", b"\x0a\x06orders": b"\x08\x02"}
    if message not in statuses:
        context.abort(grpc.StatusCode.NOT_FOUND, f"no service in {len(message)} bytes")
    return statuses[message]


test = {
    "Reverse": grpc.unary_unary_rpc_method_handler(reverse),
    "Chat": grpc.stream_stream_rpc_method_handler(chat),
    "Refuse": grpc.stream_stream_rpc_method_handler(refuse),
    "Watch": grpc.stream_stream_rpc_method_handler(watch),
}
health = {"Check": grpc.unary_unary_rpc_method_handler(check_health)}
services = [
    grpc.method_handlers_generic_handler("Test", test),
    grpc.method_handlers_generic_handler("grpc.health.v1.Health", health),
]
server = grpc.server(ThreadPoolExecutor(8), services)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()

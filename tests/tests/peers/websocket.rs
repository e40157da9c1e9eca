//! Python's `websockets`, with the example's client. `websocket.py` has the server.

#[allow(dead_code, reason = "the example's `main` is not called")]
#[path = "../../../examples/websocket.rs"]
mod example;

use moorline::{Client, Error, Proxy};
use moorline_tests::{AUTHORITY, Audited, Daemon, MIB, Scratch, assert_same, noise, scenario};
use tungstenite::Message;

use self::example::{close, connect, next_message};

/// The server, and its `ws` and `wss` URLs.
fn start() -> (Daemon, [String; 2]) {
    let (mut scratch, identity) = (Scratch::new(), AUTHORITY.server());
    let [plain, secure] = [scratch.reserve(), scratch.reserve()].map(|it| it.port().to_string());
    scratch.write("certificate.pem", identity.certificate_pem);
    scratch.write("key.pem", identity.key_pem);
    scratch.write("server.py", include_str!("websocket.py"));
    let daemon = Daemon::start(scratch, "/usr/bin/python3", &["server.py", &plain, &secure]);
    (daemon, [format!("ws://127.0.0.1:{plain}"), format!("wss://127.0.0.1:{secure}")])
}

#[test]
#[ignore = "needs python3-websockets"]
fn a_websocket_carries_messages_pings_and_its_close() {
    scenario(|| {
        let (_server, urls) = start();
        let client = Audited::new(Client::builder().tls(AUTHORITY.trust()).proxy(Proxy::none()));
        for url in urls {
            let refusal = connect(&client, &format!("{url}/private")).unwrap_err();
            let refusal = refusal.downcast::<Error>().unwrap();
            assert_eq!(refusal.status().map(u16::from), Some(403), "{refusal}");

            let mut socket = connect(&client, &url).unwrap();
            assert_eq!(next_message(&mut socket).unwrap(), Message::text("welcome"));
            for length in [0, 5, 3 * MIB] {
                socket.send(Message::Binary(noise(length))).unwrap();
                assert_same(&next_message(&mut socket).unwrap().into_data(), &noise(length));
            }
            close(socket).unwrap();
        }
    });
}

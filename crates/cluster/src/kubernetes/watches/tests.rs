//! These tests run a watch against a mock API server, which ends it in each way that a real one
//! can.

use serde_json::{Value, json};

use super::*;
use crate::kubernetes::mock_server::MockServer;

fn added(name: &str, version: u32) -> Value {
    let metadata = json!({"name": name, "resourceVersion": version.to_string()});
    json!({"type": "ADDED", "object": {"apiVersion": "v1", "kind": "Node", "metadata": metadata}})
}

/// Returns the names and errors that arrive if the first watch sends `event` and then `ending`.
/// The server's cache is not ready at first, and no watch may begin until it is.
async fn received_after(event: Value, ending: &'static str) -> Vec<String> {
    let server = MockServer::start().await;
    let mut config = server.config();
    // hollow's clients do not retry.
    config.default_retry = false;
    let client = Client::try_from(config).unwrap();
    let not_ready = json!({"status": "Failure", "reason": "TooManyRequests", "code": 429});
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": []});
    let answers = [
        ("labelSelector=", not_ready, END),
        ("labelSelector=", list.clone(), END),
        ("limit=", list, END),
        ("resourceVersion=1", event, ending),
        ("resourceVersion=2", added("later", 3), END),
    ];
    let serve = async {
        for (asked, body, ending) in answers {
            let code = body["code"].as_u64().unwrap_or(200);
            let head = format!(
                "HTTP/1.1 {code} \r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
            );
            let body = format!("{body}\n");
            let reply = format!("{head}{:x}\r\n{body}\r\n{ending}", body.len());
            server.answer(asked, &reply).await;
        }
        std::future::pending::<()>().await
    };

    let (outbox, mut inbox) = mpsc::unbounded_channel();
    let read =
        |node: &core::Node, _| Ok(vec![Message::Change(Change::NodeGone(node.name_any().into()))]);
    let task =
        watch("nodes".into(), Api::all(client), Default::default(), MessageSender(outbox), read);
    let _watch = JoinSet::from_iter([task]);
    let listen = async {
        let mut received = Vec::new();
        while let Some((_, message)) = inbox.recv().await {
            match message {
                Message::Change(Change::NodeGone(name)) => received.push(name.to_string()),
                Message::Failed(error) => received.push(error.to_string()),
                _ => {}
            }
            if received.last().is_some_and(|name| name == "later") {
                break;
            }
        }
        received
    };
    tokio::select! {
        () = serve => unreachable!(),
        received = listen => received,
    }
}

const END: &str = "0\r\n\r\n";

#[tokio::test]
async fn a_watch_that_ends_is_resumed_where_it_left_off() {
    assert_eq!(received_after(added("first", 2), END).await, ["first", "later"]);
}

#[tokio::test]
async fn a_watch_that_is_dropped_misses_nothing_or_says_so() {
    let received = received_after(added("first", 2), "").await;
    assert!(received[1] == "later" || received[1].contains("without a gap"), "{received:?}");
}

#[tokio::test]
async fn a_watch_that_expires_is_a_gap() {
    let status =
        json!({"status": "Failure", "reason": "Expired", "message": "too old", "code": 410});
    let received = received_after(json!({"type": "ERROR", "object": status}), END).await;
    assert!(matches!(&received[..], [only] if only.contains("without a gap")), "{received:?}");
}

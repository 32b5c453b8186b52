//! What is posted as Events, and what is not.

use std::time::Duration;

use mooring_lab::PIN_ANNOTATION;
use mooring_lab::fake::{Fault, Rule};
use serde_json::json;

use crate::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_outage_is_logged_once_and_only_warnings_that_still_hold_follow_it() {
    let scope = Scope::new().await;
    let ([refused, mended], proxy) = (["refused", "mended"].map(|short| scope.name(short)), scope.proxy().await);
    let failing = proxy.inject(Rule::new(Fault::Status(500)).on("POST", "/events"));
    scope.add(NodeSpec::new(&mended).pin("192.0.2.9")).await;
    scope.add(NodeSpec::new(&refused).pin("192.0.2.1")).await;
    let machines = [(&*refused, "[{addresses: [10.7.0.1]}]"), (&*mended, "[{addresses: [10.7.0.2]}]")];
    let controller = scope.start(metal(&machines, "{}").via(&proxy)).await;
    for pin in ["192.0.2.1", "192.0.2.2", "192.0.2.3"] {
        scope.annotate(&refused, PIN_ANNOTATION, Some(pin)).await;
        controller.wait_log(pin).await;
    }
    controller.wait_log("192.0.2.9").await;
    scope.annotate(&mended, PIN_ANNOTATION, None).await;
    scope.wait_initialised(&mended).await;
    // Posts must fail for five seconds to count as an outage.
    tokio::time::sleep(Duration::from_secs(6)).await;
    failing.lift();

    scope.wait_event(&refused, "192.0.2.3").await;
    wait::holds(Duration::from_secs(2), "no other Warning", async || {
        let events = [scope.events(&refused).await, scope.events(&mended).await].concat();
        events.iter().filter(|event| event.kind == "Warning").count() == 1
    })
    .await;
    assert_eq!(["Events cannot be posted", "Events are posted again"].map(|line| controller.count_log(line)), [1, 1]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_missing_right_to_post_events_is_logged_once() {
    let scope = Scope::new().await;
    let (names, proxy) = (["a", "b", "c"].map(|short| scope.name(short)), scope.proxy().await);
    let denied = proxy.inject(Rule::new(Fault::Status(403)).on("POST", "/events"));
    for name in &names {
        scope.add(NodeSpec::new(name).pin("192.0.2.1")).await;
    }
    let machines = names.each_ref().map(|name| (&**name, STORAGE_FIRST));
    let controller = scope.start(metal(&machines, "{}").via(&proxy)).await;
    wait::until("every Warning to be refused", async || denied.hits() >= 3).await;
    refreshes(&controller, 3).await;
    assert_eq!(controller.count_log("answered 403"), 1);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn outside_text_in_an_event_cannot_drive_a_terminal() {
    let scope = Scope::new().await;
    let (name, proxy) = (scope.name("elm"), scope.proxy().await);
    let status = json!({"kind": "Status", "code": 403, "message": "no\u{1b}[2J\nway\u{202e}"}).to_string();
    proxy.inject(Rule::new(Fault::Reply(403, "application/json", status)).on("PATCH", "/status"));
    scope.add(NodeSpec::new(&name)).await;
    let _controller = scope.start(metal(&[(&name, STORAGE_FIRST)], "{}").via(&proxy)).await;
    let message = scope.wait_event(&name, "NodeUpdateFailed").await.message;
    assert!(message.ends_with("no\u{fffd}[2J\u{fffd}way\u{fffd}"), "{message:?}");
}

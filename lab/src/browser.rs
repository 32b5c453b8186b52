//! Headless Chromium in a network namespace with no way out, driven by the DevTools protocol over a socket pair.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::netns::{self, Netns};
use crate::process::{Process, Scratch, log_dir};
use crate::{tools, unique, wait};

/// Chromium reads commands from descriptor 3 and answers on 4.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 1>&2"#;

fn program() -> Result<PathBuf> {
    tools::on_path("chromium").context("chromium is missing: install Debian's package")
}

/// Says why this machine cannot run it, if it cannot.
pub fn check() -> Result<()> {
    netns::check()?;
    program().map(drop)
}

/// One tab. Its methods block, and panic if the browser fails.
pub struct Browser {
    socket: BufReader<UnixStream>,
    session: Option<Value>,
    calls: u64,
    /// All that the page has caused since it was opened.
    events: Vec<Value>,
    _process: Process,
    _netns: Netns,
    dir: Scratch,
}

impl Browser {
    pub async fn start() -> Result<Self> {
        let (netns, dir, (ours, theirs)) = (Netns::new().await?, Scratch::new("browser")?, UnixStream::pair()?);
        ours.set_read_timeout(Some(wait::DEADLINE))?;
        let log = log_dir().join(unique("chromium-") + ".log");
        let mut command = netns.command("sh");
        command.args(["-c", WITH_PIPES]).arg(program()?).env("HOME", dir.path()).current_dir(dir.path());
        // Chromium's own sandbox does not run as root, which the namespace needs.
        command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
        command.args(["--remote-debugging-pipe", "--user-data-dir=profile"]);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let _process = Process::spawn_with_own_streams("chromium", command.stderr(std::fs::File::create(&log)?), log)?;
        let socket = BufReader::new(ours);
        let mut browser = Self { socket, session: None, calls: 0, events: Vec::new(), _process, _netns: netns, dir };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        Ok(browser)
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.socket.get_mut().write_all(format!("{message}\0").as_bytes()).expect("the browser listens");
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.socket.read_until(0, &mut bytes).expect("the browser answers");
        serde_json::from_slice(bytes.strip_suffix(b"\0").expect("the browser still runs")).expect("it sends JSON")
    }

    /// Opens a page from a file, and waits until it has loaded.
    pub fn open(&mut self, html: &str) {
        let path = self.dir.write(&(unique("page-") + ".html"), html).expect("the folder is writable");
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", path.display())}));
        while self.events("Page.loadEventFired").is_empty() {
            let event = self.receive();
            self.events.push(event);
        }
    }

    /// The parameters of each event of this kind since the page was opened.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    /// The value of a JavaScript expression, once the page has been drawn.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let drawn = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";
        let expression = format!("{drawn}.then(() => ({expression}))");
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", parameters);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Clicks with the mouse in the middle of the first element that a CSS selector matches.
    pub fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'center'}})"));
        let place = self.evaluate(&format!("{element}.getBoundingClientRect().toJSON()"));
        let middle = |start: &str, size: &str| place[start].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0;
        let (x, y) = (middle("x", "width"), middle("y", "height"));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// `scheme` is `light` or `dark`.
    pub fn set_screen(&mut self, width: u32, height: u32, scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// The screen as a PNG.
    pub fn screenshot(&mut self) -> Vec<u8> {
        let reply = self.call("Page.captureScreenshot", json!({}));
        BASE64_STANDARD.decode(crate::node::text(&reply["data"])).expect("it sends Base64")
    }
}

//! Headless Chromium, driven over a pipe; so no port is opened.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{signal_group, text};

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let flags = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync \
                     --disable-dev-shm-usage --hide-scrollbars";
        // The limit ends a wait for an answer that never comes.
        let mut process = Command::new("sh")
            .args([
                "-c",
                r#"exec timeout -s KILL 200 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#,
                "sh",
            ])
            .args(flags.split(' '))
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env("TMPDIR", profile.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, answers, session: Value::Null, events: Vec::new(), _profile: profile };
        let tab = browser.ask("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser
            .ask("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = attached["sessionId"].clone();
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        let laptop =
            json!({ "width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": false });
        browser.ask("Emulation.setDeviceMetricsOverride", laptop);
        browser
    }

    fn hear(&mut self) -> Value {
        let mut message = Vec::new();
        self.answers.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "Chromium has ended");
        serde_json::from_slice(&message).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let mut question = json!({ "id": 1, "method": method, "params": params });
        if !self.session.is_null() {
            question["sessionId"] = self.session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{question}\0").unwrap();
        loop {
            match self.hear() {
                answer if answer["id"] == 1 => return answer.get("result").expect(method).clone(),
                event => self.events.push(event),
            }
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let answer = self
            .ask("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(answer.get("exceptionDetails").is_none(), "{expression}: {answer}");
        answer["result"]["value"].clone()
    }

    /// `media` is `screen` or `print`, and `scheme` is `light` or `dark`.
    pub fn emulate(&mut self, media: &str, scheme: &str) {
        let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
        self.ask("Emulation.setEmulatedMedia", json!({ "media": media, "features": features }));
    }

    /// Returns all that the page has written to the console, and every other thing that it has asked for.
    pub fn open(&mut self, page: &Path) -> Vec<Value> {
        let url = format!("file://{}", page.display());
        self.events.clear();
        self.ask("Page.navigate", json!({ "url": url }));
        while self.events.iter().all(|event| event["method"] != "Page.loadEventFired") {
            let event = self.hear();
            self.events.push(event);
        }
        self.evaluate("document.body.offsetHeight");
        let is_complaint = |event: &Value| match text(&event["method"]) {
            "Network.requestWillBeSent" => {
                ![&*url, "data:,"].contains(&text(&event["params"]["request"]["url"]))
            }
            method => ["Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"]
                .contains(&method),
        };
        self.events.drain(..).filter(is_complaint).collect()
    }

    /// Opens a report, checks what holds for every one, and returns its visible text.
    pub fn read(&mut self, page: &Path) -> String {
        assert_eq!(self.open(page), [] as [Value; 0], "{page:?}");
        let looks =
            [("screen", "dark"), ("print", "dark"), ("screen", "light")].map(|(media, scheme)| {
                self.emulate(media, scheme);
                assert_eq!(self.evaluate("document.documentElement.scrollWidth"), 1280, "{page:?}");
                self.evaluate("getComputedStyle(document.body).backgroundColor")
                    == "rgb(255, 255, 255)"
            });
        assert_eq!(looks, [false, true, true], "whether {page:?} is white");
        assert_eq!(
            self.evaluate(
                "document.querySelectorAll('script, img, a:not([href^=\"./\"]), iframe').length"
            ),
            0
        );
        text(&self.evaluate("document.body.innerText")).into()
    }

    /// The text of each element that a selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = self.evaluate(&format!(
            "[...document.querySelectorAll('{selector}')].map(e => e.textContent.trim())"
        ));
        serde_json::from_value(all).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        signal_group(&self.process, Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

//! `audit -o html` and `plan -o html` in a real browser. Screenshots are left among the lab's logs.
//!
//! needs: browser

use mooring_lab::browser::Browser;
use mooring_lab::process::log_dir;
use mooring_lab::{Launch, NodeSpec};
use serde_json::{Value, json};

const VISIBLE_TILES: &str = "[...document.querySelectorAll('.group a')].filter((a) => a.checkVisibility()).length";
const FITS_THE_WIDTH: &str = "document.documentElement.scrollWidth <= innerWidth";
const POOL_POLICY: &str = "pools: [{nodeSelector: pool=database}]";

/// Of each 100 Nodes, 4 have drifted to `storage`, 1 has its first NIC there, and 1 is stuck on a wrong `--node-ip`.
fn fleet(size: usize, storage: &str) -> Launch {
    let (mut nodes, mut machines) = (Vec::new(), Vec::new());
    for number in 0..size {
        let (name, host) = (format!("node-{number:04}"), format!("{}.{}", number / 200, number % 200 + 10));
        let mut nics = [("workers", format!("10.1.{host}")), (storage, format!("172.20.{host}"))];
        let oddity = number * 37 % 100;
        let present = format!("InternalIP {}", nics[usize::from(oddity < 5)].1);
        if oddity == 4 {
            nics.reverse();
        }
        let nics = nics.map(|(network, ip)| json!({"network": network, "addresses": [format!("{ip}/16")]}));
        machines.push(json!({"name": name, "nics": nics}));
        let node = NodeSpec::new(&name)
            .provider_id(&format!("metal://{name}"))
            .label("pool", if number % 7 == 0 { "database" } else { "general" })
            .label("topology.kubernetes.io/zone", ["zone-a", "zone-b", "zone-c"][number % 3]);
        let mut node =
            if oddity == 5 { node.pin("10.9.9.9") } else { node.untainted().addresses(&[&present]) }.into_json();
        node["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(150));
        nodes.push(node);
    }
    Launch::new(["-o", "html", "--from=nodes.json", "--from=inventory.json", "--policy=policy.yaml"])
        .file("nodes.json", json!({"apiVersion": "v1", "kind": "List", "items": nodes}).to_string())
        .file("inventory.json", json!({"machines": machines}).to_string())
        .file("policy.yaml", "{}")
}

async fn open(command: &str, fleet: Launch) -> Browser {
    let page = Launch::new([command]).with(fleet).run().await;
    assert!(page.code < 2, "{}", page.stderr);
    let mut browser = Browser::start().await.unwrap();
    browser.set_screen(1280, 900, "light");
    browser.open(&page.stdout);
    browser
}

fn assert_stands_alone(browser: &Browser) {
    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1, "only the page itself is fetched");
    for complaint in ["Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"] {
        assert_eq!(browser.events(complaint), [&Value::Null; 0]);
    }
}

fn keep_picture(browser: &mut Browser, name: &str) {
    std::fs::write(log_dir().join(format!("{name}.png")), browser.screenshot()).unwrap();
}

fn type_filter(browser: &mut Browser, text: &str) {
    browser.click("#text");
    browser.evaluate("document.getElementById('text').select()");
    browser.call("Input.insertText", json!({"text": text}));
}

/// The ratio of the WCAG, between two colours as `getComputedStyle` gives them.
fn contrast(colours: [&Value; 2]) -> f64 {
    let luminance = |colour: &Value| -> f64 {
        let channels =
            colour.as_str().unwrap().split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok());
        let linear = channels.map(|channel: f64| ((channel / 255.0 + 0.055) / 1.055).powf(2.4));
        linear.zip([0.2126, 0.7152, 0.0722]).map(|(channel, weight)| channel * weight).sum()
    };
    let [a, b] = colours.map(|colour| luminance(colour) + 0.05);
    a.max(b) / a.min(b)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn five_thousand_nodes_can_be_filtered_and_a_tile_leads_to_its_explanation() {
    let mut browser = open("audit", fleet(5000, "storage")).await;
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('h2')].map((h) => h.textContent)"),
        json!(["Fleet", "Causes", "Nodes"])
    );
    assert_eq!(browser.evaluate("document.querySelectorAll('.group').length"), 6, "two pools in three zones");
    assert_eq!(browser.evaluate(VISIBLE_TILES), 5000);
    keep_picture(&mut browser, "audit-5000");

    for (text, expected) in [("Storage zone-a", 82), ("172.20.24.110", 1), ("nowhere", 0)] {
        type_filter(&mut browser, text);
        assert_eq!(browser.evaluate(VISIBLE_TILES), expected, "{text}");
        assert_eq!(browser.evaluate("document.getElementById('shown').value"), format!("{expected} of 5000 Nodes"));
    }
    browser.click("article.error button");
    assert_eq!(browser.evaluate(VISIBLE_TILES), 50);
    browser.click(".group a.error");
    let opened = browser.evaluate("document.querySelector('#nodes details[open]').innerText");
    assert!(
        opened.as_str().unwrap().contains("Mooring refuses") && opened.to_string().contains("10.9.9.9"),
        "{opened}"
    );
    let top = browser.evaluate("document.querySelector('#nodes details[open]').getBoundingClientRect().top");
    assert!((0.0..800.0).contains(&top.as_f64().unwrap()), "it is on the screen: {top}");
    keep_picture(&mut browser, "audit-node");
    assert_stands_alone(&browser);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn it_reads_in_light_and_dark_and_on_a_phone_and_marks_differ_in_shape() {
    let mut browser = open("audit", fleet(600, "storage")).await;
    let style =
        |selector: &str, property: &str| format!("getComputedStyle(document.querySelector('{selector}')).{property}");
    let mut grounds = Vec::new();
    for scheme in ["light", "dark"] {
        browser.set_screen(1280, 900, scheme);
        keep_picture(&mut browser, &format!("audit-{scheme}"));
        let ground = browser.evaluate(&style(".group", "backgroundColor"));
        for (selector, property, least) in [
            (".group h3", "color", 4.5),
            (".group small", "color", 4.5),
            (".members a", "color", 4.5),
            ("a.error", "backgroundColor", 3.0),
            ("a.warning", "backgroundColor", 3.0),
            ("a.fine", "backgroundColor", 3.0),
        ] {
            let ratio = contrast([&ground, &browser.evaluate(&style(selector, property))]);
            assert!(ratio >= least, "{selector} in {scheme}: {ratio:.1}");
        }
        grounds.push(ground);
    }
    assert_ne!(grounds[0], grounds[1]);
    let shapes = ["a.error", "a.warning", "a.fine"].map(|mark| browser.evaluate(&style(mark, "clipPath")).to_string());
    assert_eq!(std::collections::BTreeSet::from(shapes).len(), 3);
    browser.set_screen(390, 800, "light");
    assert_eq!(browser.evaluate(FITS_THE_WIDTH), true);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_plan_shows_who_moves_and_names_from_the_cloud_stay_text() {
    let name = "</script></td><img src=x onerror=alert(1)>\"'&amp;<!--";
    for (command, flags, marked) in
        [("audit", &[][..], "a.warning"), ("plan", &["--node-ips=network=workers"], "a.move")]
    {
        let mut browser = open(command, fleet(100, name).args(flags).file("policy.yaml", POOL_POLICY)).await;
        assert_eq!(browser.evaluate(&format!("document.querySelectorAll('{marked}').length")), 5);
        assert_eq!(
            browser.evaluate("document.getElementById('fleet').innerText.includes('pool=database · zone-a')"),
            true
        );
        assert_eq!(browser.evaluate("[document.images.length, document.scripts.length]"), json!([0, 1]));
        for section in ["fleet", "causes"] {
            let shown = browser.evaluate(&format!("document.getElementById('{section}').innerText"));
            assert!(shown.as_str().unwrap().contains(name), "{command}: {shown}");
        }
        assert_eq!(browser.evaluate(FITS_THE_WIDTH), true);
        keep_picture(&mut browser, &format!("{command}-odd-name"));
        assert_stands_alone(&browser);
    }
}

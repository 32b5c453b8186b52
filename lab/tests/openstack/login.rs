//! Each way to log in on real Keystone, and TLS on the fake.

use http::Method;
use mooring_lab::tls::Ca;

use super::*;

/// A controller that starts from `launch` initialises a new Node of this server.
async fn initialises(what: &str, launch: Launch, server: &str) {
    let scope = Scope::new().await;
    let name = scope.name(what);
    scope.add(NodeSpec::new(&name).system_uuid(server)).await;
    let controller = scope.start(launch.arg("--v=6")).await;
    assert_eq!(scope.wait_initialised(&name).await.ips(), ["InternalIP 10.1.0.5"], "{what}");
    let log = controller.log();
    assert!(!log.contains(OpenStack::PASSWORD) && !log.contains("gAAAAA"), "{what} logs a password or a token");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn every_kind_of_credential_logs_in() {
    let (project, trustee) = tokio::join!(Project::new(), Project::new());
    let Project { name, id, user_id, .. } = &project;
    let network = project.network("workers", &["10.1.0.0/24"]).await;
    let server = project.boot("elm", &[&project.port(&network, &["10.1.0.5"]).await]).await;
    let reader = json!({"name": "ccm", "roles": [{"name": "reader"}]});
    let application = project.create("identity", &format!("/users/{user_id}"), "application_credential", reader).await;
    let trust = json!({"trustor_user_id": user_id, "trustee_user_id": trustee.user_id, "project_id": id,
        "impersonation": false, "roles": [{"name": "member"}]});
    let trust = project.create("identity", "/OS-TRUST", "trust", trust).await;

    let [application, secret, trust] =
        [&application["id"], &application["secret"], &trust["id"]].map(|value| value.as_str().unwrap());
    let (url, password, token) = (OpenStack::shared().auth_url().to_owned(), OpenStack::PASSWORD, project.token());
    let by_name = format!("application-credential-name=ccm, application-credential-secret={secret}");
    let cases = [
        ("user-id", format!("user-id={user_id}, password={password}, tenant-name={name}, domain-name=Default")),
        ("project-id", format!("username={name}, password={password}, user-domain-id=default, tenant-id={id}")),
        ("application", format!("application-credential-id={application}, application-credential-secret={secret}")),
        ("application-name", format!("{by_name}, username={name}, domain-name=Default, os-endpoint-type=internal")),
        ("trust", format!("trust-id={trust}, trustee-id={}, trustee-password={password}", trustee.user_id)),
        ("token", format!("token={token}, auth-url={}", url.trim_end_matches("/v3"))),
        ("scoped-token", format!("token={token}, tenant-id={id}")),
    ];
    for (what, keys) in cases {
        initialises(what, launch(&format!("[Global]\nauth-url={url}\n{}\n", keys.replace(", ", "\n"))), &server).await;
    }

    let auth = format!("auth_url: '{url}', username: {name}, project_id: '{id}', user_domain_name: Default");
    let clouds = launch("[Global]\nuse-clouds = true\nclouds-file = {dir}/mounted.yaml\n")
        .file("mounted.yaml", format!("clouds:\n  lab:\n    auth: {{{auth}}}\n    region_name: RegionOne\n"))
        .file("secure.yaml", format!("clouds: {{lab: {{auth: {{password: {password}}}}}}}"));
    initialises("clouds-yaml", clouds, &server).await;

    a_revoked_token_is_replaced(&project, &server).await;
}

/// A service goes on trusting a token that it has seen, so the token is revoked when only Nova has seen it.
async fn a_revoked_token_is_replaced(project: &Project, server: &str) {
    let scope = Scope::new().await;
    let [absent, present] = ["absent", "present"].map(|short| scope.name(short));
    scope.add(NodeSpec::new(&absent)).await;
    let controller = scope.start(launch(&project.config()).arg("--v=6")).await;
    scope.wait_event(&absent, "MachineNotFound").await;
    let reset = json!({"user": {"password": OpenStack::PASSWORD}});
    Client::admin().await.call(Method::PATCH, "identity", &format!("/users/{}", project.user_id), reset).await;

    scope.add(NodeSpec::new(&present).system_uuid(server)).await;
    scope.wait_initialised(&present).await;
    assert!(controller.count_log("status=401") > 0);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn real_keystone_s_refusal_is_reported_without_the_password() {
    let (scope, project) = (Scope::new().await, Project::new().await);
    let disabled = json!({"user": {"enabled": false}});
    let admin = Client::admin().await;
    admin.call(Method::PATCH, "identity", &format!("/users/{}", project.user_id), disabled).await;
    scope.add(NodeSpec::new(&scope.name("fir"))).await;
    let controller = scope.start(launch(&project.config()).arg("--v=6")).await;
    controller.wait_log("the login to Keystone got 401 Unauthorized: check the user, password").await;
    assert!(!controller.log().contains(OpenStack::PASSWORD));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn tls_needs_the_right_ca_and_a_client_certificate() {
    let (scope, ca) = (Scope::new().await, Ca::generate());
    let cloud = FakeOpenStack::start_with(Some(ca.loopback().server_config(Some(ca.cert())).unwrap())).await;
    let client = ca.client("mooring", "lab");
    let start = async |keys: &str| {
        let files = [("ca.pem", ca.cert()), ("client.pem", &client.cert), ("client.key", &client.key)];
        let launch = launch(&(cloud.config() + keys)).file("other.pem", Ca::generate().cert());
        scope.start(files.iter().fold(launch, |launch, (name, text)| launch.file(name, text))).await
    };
    let identity = "cert-file = client.pem\nkey-file = client.key\n";

    let machine = join(&scope, &cloud, "gum", "10.1.0.5").await;
    start(&format!("{identity}ca-file = other.pem")).await.wait_log("invalid peer certificate").await;
    start("ca-file = ca.pem").await.wait_log("login to 127.0.0.1").await;
    assert_eq!(cloud.server().calls(), 0);
    assert!(!scope.node(&machine.name).await.is_initialised());

    let inline = format!("CAFileContents = \"{}\"", ca.cert().replace('\n', "\\n"));
    for (index, keys) in ["ca-file = ca.pem", &inline, "tls-insecure = True"].into_iter().enumerate() {
        let address = format!("10.1.1.{}", index + 1);
        let machine = join(&scope, &cloud, &format!("gum-{index}"), &address).await;
        let _controller = start(&format!("{identity}{keys}")).await;
        assert_eq!(scope.wait_initialised(&machine.name).await.primary(), Some(address.as_str()));
    }
}

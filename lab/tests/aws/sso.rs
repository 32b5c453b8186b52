//! SSO profiles. The SDK finds the cached token through the process's own `HOME`, so this needs the binary.

use mooring_lab::aws::{ACCOUNT, Eni, FakeEc2, Instance, REGION};
use mooring_lab::fake::FakeCloud;
use mooring_lab::{NodeSpec, Scope};
use serde_json::json;

/// Named after the SHA-1 of the session's name, `lab`.
const CACHE_FILE: &str = ".aws/sso/cache/3953f9ddf975ab5097ee468d99555c5b441169bf.json";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_sso_profile_works_once_its_login_is_cached() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let (portal, name) = (ec2.iam().sso().await, scope.name("a"));
    let instance = Instance::new(1, [Eni::new(0, &["10.0.0.5"])]);
    ec2.put_instance(&instance);
    scope.add(NodeSpec::new(&name).provider_id(&instance.provider_id())).await;

    let config = format!(
        "[profile ops]\nsso_session = lab\nsso_account_id = {ACCOUNT}\nsso_role_name = Reader\n\
         [sso-session lab]\nsso_start_url = {}/start\nsso_region = {REGION}\n",
        portal.url()
    );
    let mut launch =
        ec2.launch().file(".aws/config", config).file("cloud.conf", format!("[Global]\nRegion = {REGION}"));
    launch.env.retain(|name, _| !name.contains("ACCESS_KEY"));
    // Should the SDK pass over the endpoint, the proxy keeps its call on loopback.
    let launch = launch.env("AWS_ENDPOINT_URL_SSO", portal.url()).env("HTTPS_PROXY", portal.url());
    let controller = scope.start(launch.env("NO_PROXY", "127.0.0.1").env("AWS_PROFILE", "ops").arg("--v=9")).await;
    controller.wait_log("run aws sso login --profile ops").await;
    assert_eq!(portal.calls() + ec2.server().calls(), 0);

    let token = ec2.iam().rotate_web_token();
    controller.write_file(CACHE_FILE, json!({"accessToken": token, "expiresAt": "2999-01-01T00:00:00Z"}).to_string());
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("10.0.0.5"));
    assert_eq!(ec2.last_principal().as_deref(), Some("Reader"));
    assert!(!controller.log().contains(&token));
}

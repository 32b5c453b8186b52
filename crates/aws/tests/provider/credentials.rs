use std::time::Duration;

use mooring_cloud::TroubleKind;
use mooring_lab::aws::parameter;
use mooring_lab::fake::{Fault, Rule};
use mooring_lab::tls::Ca;
use mooring_lab::wait;

use crate::*;

const ROLE: &str = "arn:aws:iam::111122223333:role/mooring";

impl Bench {
    fn use_irsa(&mut self) {
        self.drop_keys();
        self.set("AWS_ROLE_ARN", ROLE);
        self.set("AWS_WEB_IDENTITY_TOKEN_FILE", self.rotate_token());
    }

    fn rotate_token(&self) -> String {
        self.write("token", &(self.ec2.iam().rotate_web_token() + "\n"))
    }

    async fn assert_calls_as(&self, provider: &Arc<dyn Provider>, principal: &str) {
        found(ask_for_first(provider).await);
        assert_eq!(self.ec2.last_principal().unwrap(), principal);
    }
}

#[tokio::test]
async fn connecting_contacts_nothing_and_the_metadata_service_then_gives_region_and_role() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    bench.drop_keys();
    bench.env.remove("AWS_REGION");
    let provider = bench.connect("");
    assert_eq!(imds.calls() + bench.ec2.server().calls(), 0);

    let elsewhere = by_id(&Instance { zone: "eu-west-1a".into(), ..instance(2) });
    assert_eq!(unknown(ask(&provider, elsewhere.clone()).await).kind, TroubleKind::BadProviderId);
    assert!(!provider.owns(&elsewhere));
    bench.assert_calls_as(&provider, "instance-role").await;

    imds.clear_log();
    assert_eq!(found(ask_for_first(&provider).await).region.unwrap(), REGION);
    assert_eq!(imds.calls(), 0);
}

#[tokio::test]
async fn a_metadata_service_that_is_down_at_start_is_waited_for() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    bench.env.remove("AWS_REGION");
    let outage = imds.inject(Rule::new(Fault::Status(403)));
    let provider = bench.connect("");
    assert!(unknown(ask_for_first(&provider).await).to_string().contains("set AWS_REGION"));
    outage.lift();
    wait::until("recovery", async || matches!(ask_for_first(&provider).await, Answer::Found(_))).await;
}

#[tokio::test]
async fn irsa_reads_its_rotated_token_when_the_session_ends() {
    let mut bench = Bench::new().await;
    bench.use_irsa();
    let provider = bench.connect("");
    bench.assert_calls_as(&provider, ROLE).await;
    bench.rotate_token();
    bench.ec2.expire_credentials();
    bench.assert_calls_as(&provider, ROLE).await;
    assert_eq!(bench.ec2.sts().calls(), 2);
}

#[tokio::test]
async fn pod_identity_reads_its_rotated_token_when_the_session_ends() {
    let mut bench = Bench::new().await;
    let agent = bench.ec2.iam().pod_identity().await;
    bench.drop_keys();
    bench.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url() + "/v1/credentials");
    bench.set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", bench.rotate_token());
    let provider = bench.connect("");
    bench.assert_calls_as(&provider, "pod-role").await;
    bench.rotate_token();
    bench.ec2.expire_credentials();
    bench.assert_calls_as(&provider, "pod-role").await;
}

#[tokio::test]
async fn a_broken_source_never_falls_through_to_the_instance_role() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    bench.use_irsa();
    let path = bench.write("token", "stale-token");
    let refused = unknown(ask_for_first(&bench.connect("")).await);
    assert_eq!(refused.kind, TroubleKind::Denied);
    assert!(
        refused.to_string().contains("InvalidIdentityToken") && !refused.to_string().contains("stale"),
        "{refused}"
    );

    std::fs::remove_file(&path).unwrap();
    let unread = unknown(ask_for_first(&bench.connect("")).await);
    assert!(unread.to_string().contains(&format!("{path}: cannot read the file")), "{unread}");

    bench.rotate_token();
    bench.ec2.sts().stop().await;
    assert_eq!(unknown(ask_for_first(&bench.connect("")).await).kind, TroubleKind::Unreachable);
    assert_eq!(imds.calls() + bench.ec2.server().calls(), 0);
}

#[tokio::test]
async fn role_arn_is_assumed_once_with_the_stock_source_headers() {
    let bench = Bench::new().await;
    let source = "arn:aws:eks:us-east-1:444455556666:cluster/lab";
    let provider = bench.connect(&format!("RoleARN = {ROLE}\nSourceARN = {source}"));
    futures::future::join_all((0..8).map(|_| bench.assert_calls_as(&provider, ROLE))).await;
    let [request] = &bench.ec2.sts().requests()[..] else { panic!("STS was not called exactly once") };
    assert_eq!(request.header("x-amz-source-account"), Some("111122223333"));
    assert_eq!(request.header("x-amz-source-arn"), Some(source));
}

#[tokio::test]
async fn a_profile_can_run_a_process_and_assume_a_role() {
    let mut bench = Bench::new().await;
    let key = bench.ec2.iam().user("process");
    let output = serde_json::json!({"Version": 1, "AccessKeyId": key.id, "SecretAccessKey": key.secret});
    let config = format!(
        "[profile ops]\nregion = {REGION}\nrole_arn = {ROLE}\nexternal_id = a&b\nsource_profile = tool\n\
         [profile tool]\ncredential_process = sh -c 'true ; cat \"$0\"' \"{}\"\n",
        bench.write("the output", &output.to_string())
    );
    bench.drop_keys();
    bench.env.remove("AWS_REGION");
    bench.set("AWS_CONFIG_FILE", bench.write("config", &config));
    bench.set("AWS_PROFILE", "ops");
    bench.assert_calls_as(&bench.connect(""), ROLE).await;
    let request = bench.ec2.sts().requests().remove(0);
    assert_eq!(parameter(&request, "ExternalId").unwrap(), "a&b");
    assert_eq!(bench.ec2.iam().key_of(&request).unwrap().principal, "process");

    bench.write("the output", r#"{"Version": "hunter2"}"#);
    let trouble = unknown(ask_for_first(&bench.connect("")).await).to_string();
    assert!(trouble.contains("credential_process") && !trouble.contains("hunter2"), "{trouble}");
}

#[tokio::test]
async fn credentials_are_renewed_before_they_expire_and_no_call_is_refused() {
    let mut bench = Bench::new().await;
    bench.use_irsa();
    bench.ec2.iam().set_lifetime(Duration::from_secs(19));
    let provider = bench.connect("");
    let mut lookups = 0;
    wait::until("a second key to be used", async || {
        found(ask_for_first(&provider).await);
        bench.ec2.iam().set_lifetime(Duration::from_secs(3600));
        lookups += 1;
        let requests = bench.ec2.server().requests();
        let key = |index: usize| bench.ec2.iam().key_of(&requests[index]).unwrap().id;
        key(0) != key(requests.len() - 1)
    })
    .await;
    assert_eq!((bench.ec2.server().calls(), bench.ec2.sts().calls()), (lookups, 2));
}

#[tokio::test]
async fn wrong_keys_are_denied_without_retries() {
    let mut bench = Bench::new().await;
    bench.set("AWS_SECRET_ACCESS_KEY", "wrong");
    assert_eq!(unknown(ask_for_first(&bench.connect("")).await).kind, TroubleKind::Denied);
    assert_eq!(bench.ec2.server().calls(), 1);
}

#[tokio::test]
async fn a_service_override_in_lower_case_is_used_with_its_path_and_ca() {
    let ca = Ca::generate();
    let mut bench = Bench::around(FakeEc2::start_with(Some(ca.loopback().server_config(None).unwrap())).await);
    bench.set("AWS_ENDPOINT_URL", bench.ec2.sts().url());
    let config = format!(
        "Region = eu-west-1\n[ServiceOverride \"1\"]\nService = ec2\nRegion = eu-west-1\nURL = {}/compute\n\
         SigningRegion = {REGION}",
        bench.ec2.server().url()
    );
    let node = || by_name(&instance(1).id);
    assert!(unknown(ask(&bench.connect(&config), node()).await).to_string().contains("certificate"));
    bench.set("AWS_CA_BUNDLE", bench.write("ca.pem", ca.cert()));
    found(ask(&bench.connect(&config), node()).await);
    assert_eq!(bench.ec2.server().requests()[0].path(), "/compute");
}

#[tokio::test]
async fn expired_instance_keys_are_used_for_as_long_as_ec2_takes_them() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    bench.drop_keys();
    bench.ec2.iam().honour_expired_keys();
    let provider = bench.connect("");
    bench.assert_calls_as(&provider, "instance-role").await;
    imds.clear_log();
    bench.assert_calls_as(&provider, "instance-role").await;
    assert_eq!(imds.calls(), 0, "the metadata service is asked every few minutes, not for every call");
}

#[tokio::test]
async fn keys_outlast_a_source_that_has_gone_down() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    bench.drop_keys();
    bench.ec2.iam().honour_expired_keys();
    // Keys count as expired 15 s early, so these do within a second.
    bench.ec2.iam().set_lifetime(Duration::from_secs(16));
    let provider = bench.connect("");
    found(ask_for_first(&provider).await);
    imds.inject(Rule::new(Fault::Status(500)));
    let is_served = async || matches!(ask_for_first(&provider).await, Answer::Found(_));
    wait::holds(Duration::from_secs(2), "lookups to work", is_served).await;
}

#[tokio::test]
async fn the_metadata_service_is_read_without_a_token_unless_that_is_forbidden() {
    let check = async |fault: Fault| {
        let mut bench = Bench::new().await;
        let imds = bench.ec2.iam().imds_with_optional_tokens(&instance(1).id).await;
        bench.use_imds(&imds);
        bench.drop_keys();
        bench.env.remove("AWS_REGION");
        let token_calls = imds.inject(Rule::new(fault.clone()).on("PUT", "/latest/api/token"));
        bench.assert_calls_as(&bench.connect(""), "instance-role").await;
        assert_eq!(token_calls.hits(), 1, "{fault:?}");

        imds.clear_log();
        bench.set("AWS_EC2_METADATA_V1_DISABLED", "true");
        unknown(ask_for_first(&bench.connect("")).await);
        assert_eq!(imds.count(|request| request.method == "GET"), 0, "{fault:?}");
    };
    futures::future::join_all([Fault::Hang, Fault::Status(403), Fault::Status(404), Fault::Status(405)].map(check))
        .await;
}

#[tokio::test]
async fn a_token_that_is_required_but_cannot_be_had_points_to_the_hop_limit() {
    let mut bench = Bench::new().await;
    let imds = bench.imds_of(&instance(1)).await;
    imds.inject(Rule::new(Fault::Reset).on("PUT", "/latest/api/token"));
    bench.drop_keys();
    let trouble = unknown(ask_for_first(&bench.connect("")).await);
    assert!(trouble.to_string().contains("hop limit"), "{trouble}");
}

#[tokio::test]
async fn a_wrong_clock_costs_one_refused_call() {
    for (minutes_ahead, config) in [(20, String::new()), (-20, String::new()), (-180, format!("RoleARN = {ROLE}"))] {
        let bench = Bench::new().await;
        bench.ec2.iam().set_clock_ahead(minutes_ahead);
        let provider = bench.connect(&config);
        found(ask_for_first(&provider).await);
        found(ask_for_first(&provider).await);
        let needed = if config.is_empty() { 2 } else { 3 };
        assert_eq!(bench.ec2.server().calls() + bench.ec2.sts().calls(), needed + 1, "{minutes_ahead}");

        bench.ec2.iam().set_clock_ahead(0);
        found(ask_for_first(&provider).await);
    }
}

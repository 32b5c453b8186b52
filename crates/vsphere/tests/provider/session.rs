//! Logging in, again, and out.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use mooring_cloud::{SecretData, SecretReader};

use crate::*;

#[derive(Default)]
struct Secret {
    password: Mutex<String>,
    reads: AtomicUsize,
}

#[async_trait::async_trait]
impl SecretReader for Secret {
    async fn read(&self, namespace: &str, name: &str) -> Result<SecretData, Trouble> {
        assert_eq!((namespace, name), ("kube-system", "vc"));
        self.reads.fetch_add(1, Ordering::Relaxed);
        let password = self.password.lock().unwrap().as_str().into();
        Ok([("127.0.0.1.username".into(), FakeVCenter::USER.into()), ("127.0.0.1.password".into(), password)].into())
    }
}

/// `inline` is the password in the config file.
fn with_secret(vcenter: &FakeVCenter, password: &str, inline: &str) -> (Rig, Arc<Secret>) {
    let secret = Arc::new(Secret { password: password.to_owned().into(), ..Secret::default() });
    let config =
        format!("{}password = \"{inline}\"\nsecret-name = vc\nsecret-namespace = kube-system", vcenter.section());
    (Rig::with(&[vcenter], &config, Context { secrets: Some(secret.clone()), ..Context::default() }), secret)
}

#[tokio::test]
async fn a_rejected_password_is_not_tried_again_and_its_replacement_is_tried_at_once() {
    let sage = vm("sage");
    let vcenter = vcenter_with(&[&sage]).await;
    let (rig, secret) = with_secret(&vcenter, FakeVCenter::PASSWORD, "");
    until_quiet(&rig, &vcenter, &[settled(&sage)]).await;
    assert_eq!(vcenter.failed_logins(), 0);

    vcenter.set_password("rotated");
    vcenter.expire_credentials();
    rig.wait_for(&settled(&sage), is_unknown(TroubleKind::Denied)).await;
    wait::until("the Secret is read again and again", async || {
        assert!(!rig.trouble(&settled(&sage)).await.to_string().contains("s3cret"));
        secret.reads.load(Ordering::Relaxed) >= 4
    })
    .await;
    assert_eq!(vcenter.failed_logins(), 1);

    *secret.password.lock().unwrap() = "rotated\n".into();
    until_quiet(&rig, &vcenter, &[settled(&sage)]).await;
    assert_eq!((vcenter.failed_logins(), vcenter.sessions()), (1, (1, 0)));
}

#[tokio::test]
async fn the_secret_is_tried_first_and_the_inline_password_second() {
    let sage = vm("sage");
    let vcenter = vcenter_with(&[&sage]).await;
    with_secret(&vcenter, FakeVCenter::PASSWORD, "stale").0.machine(&settled(&sage)).await;
    assert_eq!(vcenter.failed_logins(), 0);
    let (rig, _) = with_secret(&vcenter, "stale", FakeVCenter::PASSWORD);
    for _ in 0..3 {
        rig.machine(&settled(&sage)).await;
        vcenter.expire_credentials();
    }
    assert_eq!(vcenter.failed_logins(), 1);
}

#[tokio::test]
async fn lookups_that_meet_an_expired_session_share_one_new_login() {
    let (sage, new) = (vm("sage"), vm("new"));
    let vcenter = vcenter_with(&[&sage, &new]).await;
    vcenter.tag("datacenter-0", "k8s-zone", "a");
    let rig = Rig::new(&vcenter, "[Labels]\nzone = k8s-zone\n");
    let (known, unknown) = (joining(&sage), joining(&new));
    rig.machine(&known).await;
    vcenter.expire_credentials();
    // The first is told so in a successful reply, the second in a fault.
    let (first, second) = tokio::join!(rig.machine(&known), rig.machine(&unknown));
    assert_eq!([first.zone.unwrap(), second.zone.unwrap()], ["a", "a"]);
    assert_eq!((calls(&vcenter, "Login"), vcenter.sessions()), (2, (1, 1)));

    rig.provider.close().await;
    rig.trouble(&settled(&sage)).await;
    assert_eq!(vcenter.sessions(), (0, 0));
}

#[tokio::test]
async fn an_untrusted_certificate_gets_no_password() {
    let (vcenter, other) = (vcenter_with(&[]).await, vcenter_with(&[]).await);
    let rig = Rig::with(&[&other], &vcenter.section(), Context::default());
    let trouble = rig.trouble(&settled(&vm("sage"))).await.to_string();
    assert!(trouble.contains("invalid peer certificate") && trouble.contains("Fix: name the authority"), "{trouble}");
    assert_eq!(vcenter.server().calls(), 0);
}

#[tokio::test]
async fn vcenters_that_share_a_user_stay_under_the_lockout_together() {
    let vcenters = futures::future::join_all((0..6).map(|_| FakeVCenter::start())).await;
    let secret = Arc::new(Secret { password: "stale".to_owned().into(), ..Secret::default() });
    let sections = vcenters.iter().map(|vcenter| vcenter.section() + "password =\n").collect::<String>();
    let config = format!("[Global]\nsecret-name = vc\nsecret-namespace = kube-system\n{sections}");
    let context = Context { secrets: Some(secret.clone()), ..Context::default() };
    let rig = Rig::with(&vcenters.iter().collect::<Vec<_>>(), &config, context);
    let node = settled(&vm("nowhere"));
    assert_eq!(rig.trouble(&node).await.kind, TroubleKind::Denied);
    assert_eq!(vcenters.iter().map(FakeVCenter::failed_logins).sum::<usize>(), 3);

    *secret.password.lock().unwrap() = FakeVCenter::PASSWORD.into();
    rig.wait_for(&node, |answer| *answer == Answer::NotFound).await;
}

#[tokio::test]
async fn a_vcenter_that_rejects_a_shared_user_does_not_shut_out_another() {
    let sage = vm("sage");
    let (first, second) = (vcenter_with(&[]).await, vcenter_with(&[&sage]).await);
    first.set_password("another");
    let rig = Rig::with(&[&first, &second], &(first.section() + &second.section()), Context::default());
    for _ in 0..3 {
        rig.wait_for(&settled(&sage), is_found).await;
        second.expire_credentials();
        rig.provider.forget("sage");
    }
    assert_eq!(first.failed_logins(), 1);
}

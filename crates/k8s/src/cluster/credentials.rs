//! The files of certificates and tokens that a kubeconfig or a pod names, followed as they are rotated.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use mooring_cloud::{ReadFiles, lock};
use mooring_input::{Diagnostic, MIB, Source};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::SecretString;
use tokio::time::Instant;

use crate::ApiError;

const CHECK_PERIOD: Duration = Duration::from_secs(1);
const FILE_SIZE_LIMIT: usize = MIB;

pub(super) struct Credentials {
    paths: Paths,
    state: Mutex<State>,
}

struct Paths {
    authority: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    token: Option<PathBuf>,
}

struct State {
    /// It holds the files' contents and names none, so a client can be built from it while a file is half written.
    config: Arc<Config>,
    files: ReadFiles,
    checked_at: Instant,
}

impl Credentials {
    pub fn load(mut config: Config) -> Result<Self, Diagnostic> {
        let paths = Paths::take_from(&mut config);
        let files = ReadFiles::default();
        let config = Arc::new(paths.read_into(config, &files)?);
        Ok(Self { paths, state: Mutex::new(State { config, files, checked_at: Instant::now() }) })
    }

    /// The same `Arc` for as long as the files are unchanged, or broken.
    pub fn current(&self) -> Arc<Config> {
        let mut state = lock(&self.state);
        if state.checked_at.elapsed() >= CHECK_PERIOD {
            state.checked_at = Instant::now();
            if state.files.changed() {
                self.reload(&mut state);
            }
        }
        state.config.clone()
    }

    fn reload(&self, state: &mut State) {
        state.files = ReadFiles::default();
        let read = self.paths.read_into(Config::clone(&state.config), &state.files);
        // Only building a client shows whether a key belongs to its certificate.
        match read.and_then(|config| build_client(config.clone()).map(|_| config)) {
            Ok(config) => {
                tracing::debug!("Reloaded the credentials for the API server");
                state.config = Arc::new(config);
            }
            Err(error) => tracing::warn!(
                "The changed credentials for the API server are broken, so the last good ones stay in use: {error}"
            ),
        }
    }
}

impl Paths {
    /// As in client-go, a certificate or key in the kubeconfig wins over a file, and a token file wins over a token.
    fn take_from(config: &mut Config) -> Self {
        let user = &mut config.auth_info;
        let path = |text: Option<String>| text.filter(|text| !text.is_empty()).map(PathBuf::from);
        Self {
            authority: config.root_cert_file.take(),
            certificate: path(user.client_certificate.take()).filter(|_| user.client_certificate_data.is_none()),
            key: path(user.client_key.take()).filter(|_| user.client_key_data.is_none()),
            token: path(user.token_file.take()),
        }
    }

    fn read_into(&self, mut config: Config, files: &ReadFiles) -> Result<Config, Diagnostic> {
        let read = |path: &Path| files.read(path, FILE_SIZE_LIMIT);
        let user = &mut config.auth_info;
        if let Some(path) = &self.authority {
            config.root_cert = Some(authorities(&read(path)?)?);
        }
        if let Some(path) = &self.certificate {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(read(path)?.text()));
        }
        if let Some(path) = &self.key {
            user.client_key_data = Some(BASE64_STANDARD.encode(read(path)?.text()).into());
        }
        if let Some(path) = &self.token {
            match read(path).and_then(|source| token_in(&source)) {
                Ok(token) => user.token = Some(token),
                // The token that we have may still be good. Some deployments remove the file after the start.
                Err(_) if user.token.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(config)
    }
}

pub(super) fn build_client(config: Config) -> Result<kube::Client, Diagnostic> {
    kube::Client::try_from(config).map_err(|error| {
        let problem = format!("it cannot be used: {}", ApiError::from_kube(&error));
        Diagnostic::new("kubeconfig", problem, "check that kubectl works with it")
    })
}

/// The certificates of a PEM bundle, in DER.
pub(super) fn authorities(bundle: &Source) -> Result<Vec<Vec<u8>>, Diagnostic> {
    match CertificateDer::pem_slice_iter(bundle.text().as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates.iter().map(|der| der.to_vec()).collect()),
        _ => Err(bundle.error("it holds no CA certificate that can be read", "give the cluster's CA in PEM")),
    }
}

fn token_in(file: &Source) -> Result<SecretString, Diagnostic> {
    if file.text().trim().is_empty() {
        return Err(file.error("it holds no token", "write the token there"));
    }
    tidy_token(file.text(), file.name())
}

/// As in client-go, a final line break is not part of a token. kube panics on a token that no header can hold.
pub(super) fn tidy_token(text: &str, origin: &str) -> Result<SecretString, Diagnostic> {
    let token = text.trim();
    if token.contains(char::is_control) {
        let problem = "the user's token has a line break or a control character inside";
        return Err(Diagnostic::new(origin, problem, "write it on one line"));
    }
    Ok(token.into())
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// What a client would be built from.
    fn contents(config: &Config) -> String {
        let user = &config.auth_info;
        let secrets = [&user.client_key_data, &user.token].map(|secret| secret.as_ref().unwrap().expose_secret());
        format!("{:?} {:?} {secrets:?}", config.root_cert, user.client_certificate_data)
    }

    #[tokio::test(start_paused = true)]
    async fn each_file_is_followed_and_a_broken_one_changes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::write(dir.path().join(name), text).unwrap();
            dir.path().join(name).display().to_string()
        };
        let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
        let mut config = Config::new("https://127.0.0.1:1".parse().unwrap());
        config.root_cert_file = Some(write("ca", &old.cert.pem()).into());
        config.auth_info.client_certificate = Some(write("cert", &old.cert.pem()));
        config.auth_info.client_key = Some(write("key", &old.signing_key.serialize_pem()));
        config.auth_info.token_file = Some(write("token", "old\n"));
        let credentials = Credentials::load(config).unwrap();

        for (case, file, text, is_taken) in [
            ("an empty CA file", "ca", String::new(), false),
            ("a new CA", "ca", new.cert.pem(), true),
            ("a certificate ahead of its key", "cert", new.cert.pem(), false),
            ("its key", "key", new.signing_key.serialize_pem(), true),
            ("an empty token file", "token", String::new(), false),
            ("a token of two lines", "token", "a\nb".to_owned(), false),
            ("a new token with a line break", "token", "new\n".to_owned(), true),
        ] {
            let before = contents(&credentials.current());
            write(file, &text);
            tokio::time::advance(CHECK_PERIOD).await;
            assert_eq!(contents(&credentials.current()) != before, is_taken, "{case}");
        }
    }
}

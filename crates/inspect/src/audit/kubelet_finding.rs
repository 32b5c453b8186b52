//! What `--probe` found about one kubelet, in words.

use super::severity::Severity;
use crate::snapshot::ProbeFailure;

#[derive(Clone, Debug, PartialEq)]
pub struct KubeletFinding {
    pub failure: ProbeFailure,
    pub is_ready: bool,
}

impl KubeletFinding {
    /// A kubelet that does not report to the API server is likely down, and its silence says nothing of its address.
    fn is_down(&self) -> bool {
        matches!(self.failure, ProbeFailure::Unreachable(_)) && !self.is_ready
    }

    pub(super) fn severity(&self) -> Severity {
        let is_inconclusive =
            self.is_down() || matches!(self.failure, ProbeFailure::UserForbidden | ProbeFailure::Other(_));
        if is_inconclusive { Severity::Warning } else { Severity::Error }
    }

    pub(super) fn code(&self) -> &'static str {
        match self.failure {
            _ if self.is_down() => "KubeletDown",
            ProbeFailure::Unreachable(_) => "KubeletUnreachable",
            ProbeFailure::CertificateLacksAddress(_) => "CertificateLacksAddress",
            ProbeFailure::CertificateUnusable(_) => "CertificateUnusable",
            ProbeFailure::UserForbidden => "ProbeForbidden",
            ProbeFailure::ApiServerForbidden(_) => "KubeletRefusesAPIServer",
            ProbeFailure::Other(_) => "ProbeFailed",
        }
    }

    pub(super) fn message(&self) -> String {
        match &self.failure {
            ProbeFailure::Unreachable(detail) if self.is_down() => {
                format!("It is not Ready and its kubelet does not answer, so its address was not judged: {detail}")
            }
            ProbeFailure::Unreachable(detail) => {
                format!("Its kubelet runs, but the API server cannot reach it at the Node's address: {detail}")
            }
            ProbeFailure::CertificateLacksAddress(detail) => {
                format!("The API server reaches a kubelet, whose certificate lacks the Node's address: {detail}")
            }
            ProbeFailure::CertificateUnusable(detail) => {
                format!("The API server reaches a kubelet, which has no certificate that it trusts: {detail}")
            }
            ProbeFailure::UserForbidden => {
                "You lack the right to get nodes/proxy, so its kubelet was not probed".into()
            }
            ProbeFailure::ApiServerForbidden(detail) => {
                format!("The address is right, but kubelet does not let the API server in: {detail}")
            }
            ProbeFailure::Other(detail) => format!("The probe of its kubelet failed with {detail}"),
        }
    }

    pub(super) fn fix(&self) -> &'static str {
        match self.failure {
            _ if self.is_down() => "bring the Node back or delete it, and probe again",
            ProbeFailure::Unreachable(_) => {
                "prefer a network that the control plane reaches, or open the route and firewall to kubelet's port"
            }
            ProbeFailure::CertificateLacksAddress(_) => {
                "approve kubelet's newest certificate request, or give it serverTLSBootstrap; \
                 if the certificate is another Node's, the address is wrong"
            }
            ProbeFailure::CertificateUnusable(_) => {
                "approve kubelet's certificate request, and check the API server's --kubelet-certificate-authority"
            }
            ProbeFailure::UserForbidden => {
                "run --probe as an administrator; that right also allows commands in every pod, so do not grant it widely"
            }
            ProbeFailure::ApiServerForbidden(_) => {
                "check the API server's --kubelet-client-certificate, and bind its user to system:kubelet-api-admin"
            }
            ProbeFailure::Other(_) => "try kubectl get --raw /api/v1/nodes/NODE/proxy/healthz",
        }
    }
}

//! `cargo xtask manifests`: each provider's `mooring.yaml`, from the chart and the `values.yaml` beside it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mooring_lab::{repository, tools};

const PROVIDERS: [&str; 4] = ["aws", "metal", "openstack", "vsphere"];
const HEADING: &str =
    "# Made from deploy/chart by `cargo xtask manifests`. Change it with a kustomization, and not here.";
/// They would say that Helm owns the objects.
const HELM_S_LINES: [&str; 3] = ["# Source: ", "app.kubernetes.io/managed-by: ", "helm.sh/chart: "];

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a manifest differs from the chart
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<()> {
    for provider in PROVIDERS {
        let dir = repository().join("deploy/manifests").join(provider);
        let (path, wanted) = (dir.join("mooring.yaml"), render(&dir.join("values.yaml"))?);
        if args.check {
            let is_current = fs::read_to_string(&path).is_ok_and(|text| text == wanted);
            ensure!(is_current, "{} differs from the chart. Fix: run `cargo xtask manifests`", path.display());
        } else {
            fs::write(&path, wanted).with_context(|| format!("cannot write {}", path.display()))?;
        }
        println!("{}", path.display());
    }
    Ok(())
}

fn render(values: &Path) -> Result<String> {
    let mut helm = Command::new(tools::bin_dir("helm")?.join("helm"));
    helm.args(["template", "mooring", "deploy/chart", "--namespace=kube-system", "--values"]).arg(values);
    let output = helm.current_dir(repository()).stderr(Stdio::inherit()).output().context("cannot run helm")?;
    ensure!(output.status.success(), "the chart does not render with {}", values.display());
    let text = String::from_utf8(output.stdout)?;
    let is_kept =
        |line: &&str| !line.is_empty() && !HELM_S_LINES.iter().any(|start| line.trim_start().starts_with(start));
    // The first line is a `---`, which would make the heading an empty document.
    let lines = [HEADING].into_iter().chain(text.lines().skip(1).filter(is_kept));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}

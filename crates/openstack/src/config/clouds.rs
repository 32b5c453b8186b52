//! `clouds.yaml`, with `secure.yaml` above it and a profile of `clouds-public.yaml` below.

use std::path::{Path, PathBuf};

use mooring_cloud::Context;
use mooring_input::yaml::Node;
use mooring_input::{Diagnostic, Source, nearest, same_key};

use super::global::{FILE_LIMIT, Global, SECRET_KEYS, Setting, auth_spellings};

/// Keys of an entry outside `auth`, and the key of `[Global]` that each fills.
const ENTRY_KEYS: &[(&str, &str)] = &[
    ("region_name", "region"),
    ("endpoint_type", "os-endpoint-type"),
    ("interface", "os-endpoint-type"),
    ("cacert", "ca-file"),
    ("cert", "cert-file"),
    ("key", "key-file"),
    ("insecure", "tls-insecure"),
];

/// The values of `auth_type` that Mooring has a login for, less any version.
const AUTH_TYPES: [&str; 3] = ["password", "token", "applicationcredential"];

pub(super) fn is_clouds_yaml(source: &Source) -> bool {
    let opens_clouds = |line: &str| {
        let key = line.split_once(':').map_or("", |(key, _)| key);
        same_key(key.trim_matches(['{', '"', '\'', ' ', '\t']), "clouds")
    };
    source.text().lines().any(opens_clouds)
}

/// Fills in what `global` lacks from the chosen entry. `own` is the config file, if that is itself a `clouds.yaml`.
pub(super) fn merge_into(
    global: &mut Global,
    own: Option<&Source>,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let whole_entry = own.is_some() || global.flag("use-clouds")?;
    let Some(asker) = global.get("cloud").or(global.get("use-clouds")).or(own.map(|_| &global.header)) else {
        return Ok(());
    };
    if !whole_entry && global.get("cloud").is_none() {
        return Ok(());
    }
    let source = match own {
        Some(source) => source.clone(),
        None => find_clouds(global, asker, context, warnings)?,
    };
    let layers = layers(source, global.get("cloud"), context, warnings)?;

    let mut auth = Vec::new();
    for layer in &layers {
        auth.extend(layer.auth(warnings)?);
    }
    // As in the stock controller, naming the entry makes its credentials replace those of cloud.conf.
    let has_secret = auth.iter().any(|(key, _)| SECRET_KEYS.contains(key));
    if global.get("cloud").is_some() && has_secret && global.get("trust-id").is_none() {
        global.forget_credentials();
    }
    auth.into_iter().for_each(|(key, setting)| global.fill(key, setting));
    if whole_entry {
        for layer in &layers {
            layer.connection()?.into_iter().for_each(|(key, setting)| global.fill(key, setting));
        }
    }
    warnings.extend(first(&layers, "auth_type")?.and_then(unsupported_login));
    if let Some(regions) = first(&layers, "regions")?.filter(|_| global.get("region").is_none()) {
        let problem = "regions is not read, so the catalog's first region is used";
        warnings.push(regions.error(problem, "set region_name to the cluster's region"));
    }
    Ok(())
}

/// A key's value in the strongest layer that has it.
fn first<'a>(layers: &'a [Layer], key: &str) -> Result<Option<&'a Node>, Diagnostic> {
    layers.iter().find_map(|layer| child(&layer.entry, key).transpose()).transpose()
}

/// Only a warning, since the keys alone choose the login, as they do in the stock controller.
fn unsupported_login(auth_type: &Node) -> Option<Diagnostic> {
    let name = auth_type.text().ok()?.trim();
    let bare = name.trim_start_matches(['v', 'V', '2', '3']);
    (!bare.is_empty() && !AUTH_TYPES.iter().any(|known| same_key(known, bare)))
        .then(|| auth_type.error(format!("the login {name:.40?} is not supported"), "use an application credential"))
}

/// One file's entry for the cloud.
struct Layer {
    source: Source,
    entry: Node,
}

type Settings = Vec<(&'static str, Setting)>;

impl Layer {
    fn find(source: Source, top_key: &str, name: &str) -> Result<Option<Self>, Diagnostic> {
        let entry = entries(&source, top_key)?.into_iter().find(|(key, _)| key == name);
        Ok(entry.map(|(_, entry)| Self { source, entry }))
    }

    fn setting(&self, node: &Node) -> Result<Setting, Diagnostic> {
        Ok(Setting::new(node.text()?, &self.source, node.line()))
    }

    fn pick(
        &self,
        map: &Node,
        spellings: impl Iterator<Item = (&'static str, &'static str)>,
    ) -> Result<Settings, Diagnostic> {
        let mut settings = Vec::new();
        for (spelling, key) in spellings {
            if let Some(node) = child(map, spelling)? {
                settings.push((key, self.setting(node)?));
            }
        }
        Ok(settings)
    }

    fn auth(&self, warnings: &mut Vec<Diagnostic>) -> Result<Settings, Diagnostic> {
        let Some(auth) = child(&self.entry, "auth")? else { return Ok(Vec::new()) };
        let spellings = || auth_spellings().chain([("auth-url", "auth-url"), ("default-domain", "domain-id")]);
        let known: Vec<String> = spellings().map(|(spelling, _)| spelling.replace('-', "_")).collect();
        auth.fields(&known.iter().map(String::as_str).collect::<Vec<_>>(), warnings)?;
        self.pick(auth, spellings())
    }

    fn connection(&self) -> Result<Settings, Diagnostic> {
        let mut settings = self.pick(&self.entry, ENTRY_KEYS.iter().copied())?;
        if let Some(verify) = child(&self.entry, "verify")? {
            settings.push(("tls-insecure", Setting::new(&(!verify.bool()?).to_string(), &self.source, verify.line())));
        }
        Ok(settings)
    }
}

/// The chosen entry in each file that has it, strongest first.
fn layers(
    source: Source,
    cloud: Option<&Setting>,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Layer>, Diagnostic> {
    let (name, entry) = choose_entry(&source, cloud, context)?;
    let beside = Path::new(source.name()).parent().map(Path::to_owned);
    let mut layers = Vec::new();
    if let Some(secure) = search(context, "secure", beside.as_deref())? {
        layers.extend(Layer::find(secure, "clouds", &name)?);
    }
    let profile = child(&entry, "profile")?.or(child(&entry, "cloud")?).cloned();
    layers.push(Layer { source, entry });
    if let Some(profile) = profile {
        let name = profile.text()?;
        let public = search(context, "clouds-public", beside.as_deref())?;
        match public.map(|public| Layer::find(public, "public-clouds", name)).transpose()?.flatten() {
            Some(layer) => layers.push(layer),
            None => warnings.push(profile.error(
                format!("no clouds-public.yaml has the profile {name:?}"),
                "put that file beside this one, or copy the profile's keys into this entry",
            )),
        }
    }
    Ok(layers)
}

fn choose_entry(source: &Source, cloud: Option<&Setting>, context: &Context) -> Result<(String, Node), Diagnostic> {
    let mut entries = entries(source, "clouds")?;
    let names: Vec<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
    let listed = names.join(", ");
    let index = match cloud.map(|setting| setting.value.as_str()).or(context.var("OS_CLOUD")) {
        _ if names.is_empty() => {
            return Err(source.error("it lists no cloud", "add an entry under \"clouds:\"").at_line(1));
        }
        None if names.len() == 1 => 0,
        None => {
            let fix = format!("set cloud in [Global], or OS_CLOUD, to one of: {listed}");
            return Err(source.error("it lists several clouds", fix).at_line(1));
        }
        Some(wanted) => names.iter().position(|name| *name == wanted).ok_or_else(|| {
            let problem = format!("{} has no cloud {wanted:?}", source.name());
            let fix = nearest(wanted, &names)
                .map_or_else(|| format!("use one of: {listed}"), |name| format!("did you mean \"{name}\"?"));
            match cloud {
                Some(setting) => setting.error(problem, fix),
                None => Diagnostic::new("OS_CLOUD", problem, fix),
            }
        })?,
    };
    Ok(entries.swap_remove(index))
}

fn find_clouds(
    global: &Global,
    asker: &Setting,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Source, Diagnostic> {
    let named = global.text("clouds-file").or(context.var("OS_CLIENT_CONFIG_FILE"));
    if let Some(source) = named.map(|path| read_optional(context, Path::new(path))).transpose()?.flatten() {
        return Ok(source);
    }
    let asker = global.get("clouds-file").unwrap_or(asker);
    let missing = named
        .map(|path| asker.error(format!("{path} does not exist"), "check the path and, in a pod, the volume mount"));
    match search(context, "clouds", None)? {
        Some(source) => {
            warnings.extend(missing);
            Ok(source)
        }
        None => Err(missing.unwrap_or_else(|| {
            asker.error("no clouds.yaml was found", "set clouds-file, or mount the file in /etc/openstack")
        })),
    }
}

/// The first `stem.yaml` or `stem.yml` in the places where OpenStack's tools look, then in `extra`.
fn search(context: &Context, stem: &str, extra: Option<&Path>) -> Result<Option<Source>, Diagnostic> {
    let home = context.var("HOME").map(|home| Path::new(home).join(".config/openstack"));
    let directories = [Some(PathBuf::new()), home, Some("/etc/openstack".into()), extra.map(Path::to_owned)];
    for directory in directories.into_iter().flatten() {
        for extension in ["yaml", "yml"] {
            if let Some(source) = read_optional(context, &directory.join(format!("{stem}.{extension}")))? {
                return Ok(Some(source));
            }
        }
    }
    Ok(None)
}

fn entries(source: &Source, top_key: &str) -> Result<Vec<(String, Node)>, Diagnostic> {
    let root = Node::parse(source)?;
    let entries = child(&root, top_key)?.map(Node::entries).transpose()?.unwrap_or_default();
    Ok(entries.iter().map(|entry| (entry.key.to_string(), entry.value.clone())).collect())
}

/// An entry has many keys for other programs, so none is unknown.
fn child<'a>(map: &'a Node, key: &str) -> Result<Option<&'a Node>, Diagnostic> {
    Ok(map.fields(&[key], &mut Vec::new())?.get(key))
}

/// Reads a file that need not exist. It is watched either way, so that its arrival is noticed.
fn read_optional(context: &Context, path: &Path) -> Result<Option<Source>, Diagnostic> {
    match context.files.read(path, FILE_LIMIT) {
        Err(_) if !path.is_file() => Ok(None),
        result => result.map(Some),
    }
}

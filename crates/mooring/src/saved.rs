//! The files of `--from`: Kubernetes objects and listings of machines, in any order.

mod formats;
mod objects;

use std::path::{Path, PathBuf};

use anyhow::bail;
use jiff::Timestamp;
use mooring_cloud::{Connection, Context, Listing};
use mooring_core::Machine;
use mooring_input::{Diagnostic, MIB, Source};
use mooring_inspect::snapshot::Gaps;

pub use self::formats::{Content, NODES_COMMAND, listing_commands, read_content};
pub use self::objects::SavedObjects;
use crate::cli::shared::read_file_or_stdin;
use crate::providers::ProviderName;

/// 15,000 Nodes with their images take about 300 MiB.
const SIZE_LIMIT: usize = 1024 * MIB;
/// The Nodes and the listing are the two large ones.
const FILES_AT_ONCE: usize = 2;

pub struct Saved {
    pub objects: SavedObjects,
    pub machine_files: Vec<MachineFile>,
    /// When the Nodes were saved, which their ages are counted to.
    pub time: Timestamp,
}

pub struct MachineFile {
    pub name: String,
    machines: Machines,
}

enum Machines {
    Listing(ProviderName, Listing),
    Inventory(Source),
    /// The interfaces of one host, which does not say what Node it is.
    Host(Vec<Machine>),
}

/// A cloud that is known only from files.
pub struct SavedCloud {
    pub provider: ProviderName,
    pub connection: Connection,
    /// `None` for an inventory, which is all that the controller knows too.
    pub gaps: Option<Gaps>,
    /// For telling which rules the listing can answer.
    pub machines: Vec<Machine>,
}

impl Saved {
    pub fn read(paths: &[PathBuf], context: &Context) -> Result<Self, Diagnostic> {
        let mut saved = Self { objects: SavedObjects::default(), machine_files: Vec::new(), time: Timestamp::now() };
        let read = |path: &PathBuf| -> Result<_, Diagnostic> {
            let source = read_file_or_stdin(path, SIZE_LIMIT)?;
            Ok((read_content(&source, context)?, source))
        };
        for batch in paths.chunks(FILES_AT_ONCE) {
            let files = std::thread::scope(|scope| {
                let readers: Vec<_> = batch.iter().map(|path| scope.spawn(|| read(path))).collect();
                Vec::from_iter(readers.into_iter().map(|reader| reader.join().expect("reading does not panic")))
            });
            for (path, file) in batch.iter().zip(files) {
                let (content, source) = file?;
                saved.add(content, source, path);
            }
        }
        saved.objects.sort_nodes();
        Ok(saved)
    }

    fn add(&mut self, content: Content, source: Source, path: &Path) {
        let name = source.name().to_owned();
        let machines = match content {
            Content::Objects(objects) => return self.add_objects(objects, path),
            Content::Listing(provider, listing) => Machines::Listing(provider, listing),
            Content::Inventory => Machines::Inventory(source),
            Content::Host(machines) => Machines::Host(machines),
        };
        self.machine_files.push(MachineFile { name, machines });
    }

    fn add_objects(&mut self, objects: SavedObjects, path: &Path) {
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        if let Some(time) = modified.and_then(|time| Timestamp::try_from(time).ok())
            && !objects.nodes.is_empty()
        {
            self.time = self.time.min(time);
        }
        self.objects.append(objects);
    }
}

impl MachineFile {
    /// Every machine, to be explained by itself, and what the file does not tell.
    pub fn into_machines(self) -> Result<(Vec<Machine>, Gaps), Diagnostic> {
        let named = Source::new(self.name, "");
        let (machines, gaps) = match self.machines {
            Machines::Listing(_, listing) => {
                let gaps = gaps_of(&listing);
                (listing.into_machines(&named)?, gaps)
            }
            Machines::Inventory(source) => (mooring_metal::read_inventory(&source)?, Gaps::default()),
            Machines::Host(machines) => (machines, Gaps::default()),
        };
        if machines.is_empty() {
            return Err(named.error("it lists no machine", "check the filter of the command that made it"));
        }
        Ok((machines, gaps))
    }
}

/// Joins the files, which must be of one provider. `None` if there are none.
pub fn cloud_of(files: Vec<MachineFile>) -> anyhow::Result<Option<SavedCloud>> {
    let has_several = files.len() > 1;
    let mut joined: Option<(ProviderName, Listing)> = None;
    for MachineFile { name, machines } in files {
        match (machines, &mut joined) {
            (Machines::Listing(provider, listing), None) => joined = Some((provider, listing)),
            (Machines::Listing(provider, listing), Some((first, all))) if provider == *first => all.append(listing),
            (Machines::Inventory(source), _) if !has_several => {
                let provider = ProviderName::named(mooring_metal::DESCRIPTOR.name()).expect("metal is a provider");
                let connection = mooring_metal::connect_to_inventory(&source)?;
                return Ok(Some(SavedCloud { provider, connection, gaps: None, machines: Vec::new() }));
            }
            (Machines::Host(_), _) => {
                let fix = format!("give {}; or explain this file without the Nodes", listing_commands());
                bail!(Diagnostic::new(name, "this is one host's interfaces, which name no Node", fix));
            }
            _ => {
                let problem = "it cannot be joined with the other files of machines";
                bail!(Diagnostic::new(name, problem, "give the listings of one cloud, or one inventory"));
            }
        }
    }
    let Some((provider, listing)) = joined else { return Ok(None) };
    let format = provider.descriptor().saved_format().expect("its format has read the listing");
    let gaps = gaps_of(&listing);
    let machines = listing.machines.iter().filter(|_| gaps.ports).map(|(machine, _)| machine.clone()).collect();
    Ok(Some(SavedCloud { provider, connection: format.connect(listing), gaps: Some(gaps), machines }))
}

fn gaps_of(listing: &Listing) -> Gaps {
    Gaps { ports: listing.gaps.ports, address_kinds: listing.gaps.address_kinds, nic_order: listing.gaps.nic_order }
}

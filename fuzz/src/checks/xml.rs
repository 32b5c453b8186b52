//! Replies in XML, compared with what roxmltree reads. A machine that is lost from a reply could cost its Node.

use mooring_cloud::Context;
use mooring_input::Source;
use roxmltree::{Document, Node};

use super::ec2_xml::{Parsed, Xml};
use super::machines::check_choices;
use super::soap_xml::{self, Element};

/// roxmltree recurses, and the readers under test refuse or skip what is deeper.
const DEEPEST: usize = 60;

pub fn ec2(data: &[u8]) {
    let read = |data: &[u8]| mooring_aws::read_snapshot(&Source::new("reply", data), &Context::default())?.ok();
    let machines = read(data);
    check_choices(machines.as_deref().unwrap_or_default());
    let Some(document) = well_formed(data) else { return };
    let root = document.root_element();

    let (mut xml, name) = Xml::open(data).expect("it is well-formed");
    assert_eq!(name, root.tag_name().name());
    compare_ec2(&mut xml, root).expect("it is well-formed");

    let Some(machines) = machines else { return };
    let instances = named(root, "reservationSet").flat_map(elements).flat_map(|it| named(it, "instancesSet"));
    // Only a terminated or unreadable instance may be left out, and it must cost no other its place.
    let reads_alone = |instance: &Node| read(&reply_of(&data[instance.range()])).is_some();
    assert!(machines.len() >= instances.flat_map(elements).filter(reads_alone).count(), "an instance was lost");
    assert!(read(cut_short(data, root)).is_none(), "part of a reply passed for the whole");
}

fn reply_of(instance: &[u8]) -> Vec<u8> {
    let before = b"<DescribeInstancesResponse><reservationSet><item><instancesSet>";
    let after = b"</instancesSet></item></reservationSet></DescribeInstancesResponse>";
    [&before[..], instance, after].concat()
}

fn compare_ec2(xml: &mut Xml, expected: Node) -> Parsed {
    if expected.first_element_child().is_none() {
        assert_eq!(same_line_ends(&xml.text()?), same_line_ends(text_of(expected).trim()));
        return Ok(());
    }
    let mut children = elements(expected);
    xml.children(|xml, name| {
        let child = children.next().expect("an element was invented");
        assert_eq!(name, child.tag_name().name());
        compare_ec2(xml, child)
    })?;
    assert!(children.next().is_none(), "an element was lost");
    Ok(())
}

pub fn soap(data: &[u8]) {
    let count = mooring_vsphere::count_vms_in_reply(data);
    let Some(document) = well_formed(data) else { return };
    let root = document.root_element();

    soap_xml::parse(data, |_, _| false, |_| (), |element| compare_soap(element, root)).expect("it is well-formed");

    let Some(count) = count else { return };
    let results = named(root, "Body").flat_map(elements).flat_map(|response| named(response, "returnval"));
    assert!(count >= results.flat_map(|result| named(result, "objects")).count(), "a VM was lost");
    assert_eq!(
        mooring_vsphere::count_vms_in_reply(cut_short(data, root)),
        None,
        "part of a reply passed for the whole"
    );
}

fn compare_soap(element: Element, expected: Node) {
    assert_eq!(element.name(), expected.tag_name().name());
    assert_eq!(element.children().count(), elements(expected).count());
    if expected.first_element_child().is_none() {
        assert_eq!(same_line_ends(&element.text()), same_line_ends(&text_of(expected)));
    }
    element.children().zip(elements(expected)).for_each(|(child, expected)| compare_soap(child, expected));
}

/// Without a declaration but the usual one, a processing instruction or a name with an empty prefix, all of which
/// roxmltree checks less than it should.
fn well_formed(data: &[u8]) -> Option<Document<'_>> {
    let text = str::from_utf8(data).ok()?;
    let body = text.strip_prefix("<?xml version=\"1.0\" encoding=\"UTF-8\"?>").unwrap_or(text);
    let is_plain = !["<?", "<:", "</:"].iter().any(|start| body.contains(start));
    let document = Some(text).filter(|_| is_plain).and_then(|text| Document::parse(text).ok())?;
    let is_shallow = document.descendants().all(|node| node.ancestors().count() < DEEPEST);
    is_shallow.then_some(document)
}

/// Ends somewhere within the root element. The place varies with the input.
fn cut_short<'a>(data: &'a [u8], root: Node) -> &'a [u8] {
    &data[..data.iter().map(|&byte| usize::from(byte)).sum::<usize>() % root.range().end]
}

fn elements<'a, 'b>(parent: Node<'a, 'b>) -> impl Iterator<Item = Node<'a, 'b>> {
    parent.children().filter(Node::is_element)
}

fn named<'a, 'b>(parent: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    elements(parent).filter(move |child| child.tag_name().name() == name)
}

fn text_of(element: Node) -> String {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// No field that Mooring reads has a line end, so its readers leave them as they come.
fn same_line_ends(text: &str) -> String {
    text.replace(['\r', '\n'], "")
}

//! The order and number of each request's elements, from the vim25 reference.

use roxmltree::Node;

/// The children of an element, in order. `?` marks one that is optional, `*` any number, and `+` at least one.
fn content(parent: &str, element: Node<'_, '_>) -> Option<&'static str> {
    let is_traversal =
        element.attribute(("http://www.w3.org/2001/XMLSchema-instance", "type")) == Some("TraversalSpec");
    Some(match (parent, element.tag_name().name()) {
        ("Body", "RetrieveServiceContent" | "Logout" | "CreatePropertyCollector") => "_this",
        ("Body", "DestroyPropertyCollector" | "DestroyView") => "_this",
        ("Body", "Login") => "_this userName password locale?",
        ("Body", "FindAllByUuid") => "_this datacenter? uuid vmSearch instanceUuid?",
        ("Body", "FindAllByDnsName") => "_this datacenter? dnsName vmSearch",
        ("Body", "FindAllByIp") => "_this datacenter? ip vmSearch",
        ("Body", "FindByInventoryPath") => "_this inventoryPath",
        ("Body", "CreateContainerView") => "_this container type* recursive",
        ("Body", "CreateListView") => "_this obj*",
        ("Body", "ModifyListView") => "_this add* remove*",
        ("Body", "CreateFilter") => "_this spec partialUpdates",
        ("Body", "RetrievePropertiesEx") => "_this specSet+ options",
        ("Body", "ContinueRetrievePropertiesEx") => "_this token",
        ("Body", "WaitForUpdatesEx") => "_this version? options?",
        ("Body", _) => return None,
        ("RetrievePropertiesEx", "options") => "maxObjects?",
        ("WaitForUpdatesEx", "options") => "maxWaitSeconds? maxObjectUpdates?",
        (_, "spec" | "specSet") => "propSet+ objectSet+ reportMissingObjectsInResults?",
        (_, "propSet") => "type all? pathSet*",
        (_, "objectSet") => "obj skip? selectSet*",
        (_, "selectSet") if is_traversal => "name? type path skip? selectSet*",
        (_, "selectSet") => "name?",
        _ => "",
    })
}

pub(super) fn check(parent: &str, element: Node<'_, '_>) -> Result<(), String> {
    let name = element.tag_name().name();
    let expected = content(parent, element).ok_or_else(|| format!("unknown method {name}"))?;
    if element.tag_name().namespace() != Some("urn:vim25") {
        return Err(format!("{name} is not in the namespace urn:vim25"));
    }
    if ["_this", "obj", "datacenter", "container", "add", "remove"].contains(&name) && !element.has_attribute("type") {
        return Err(format!("the reference {name} has no type"));
    }
    let mut children = element.children().filter(Node::is_element).peekable();
    for rule in expected.split_whitespace() {
        let wanted = rule.trim_end_matches(['?', '*', '+']);
        let mut count = 0;
        while let Some(child) = children.next_if(|child| child.tag_name().name() == wanted) {
            check(name, child)?;
            count += 1;
        }
        if (count == 0 && !rule.ends_with(['?', '*'])) || (count > 1 && !rule.ends_with(['*', '+'])) {
            return Err(format!("{name} has {count} of {wanted} where it takes {expected}"));
        }
    }
    children.next().map_or(Ok(()), |extra| Err(format!("unexpected element {} in {name}", extra.tag_name().name())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_misplaced_element_is_refused() {
        let login = |arguments: &str| {
            let xml = format!("<Login xmlns='urn:vim25'><_this type='SessionManager'/>{arguments}</Login>");
            check("Body", roxmltree::Document::parse(&xml).unwrap().root_element())
        };
        assert_eq!(login("<userName/><password/>"), Ok(()));
        for arguments in ["<password/><userName/>", "<userName/>", "<userName/><password/><password/>"] {
            assert!(login(arguments).is_err(), "{arguments}");
        }
    }
}

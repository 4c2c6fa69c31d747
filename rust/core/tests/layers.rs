//! Each module of the core uses only those before it.

use std::fs;
use std::path::Path;

const ORDER: [&str; 14] = [
    "base",
    "links",
    "shapes",
    "enclose",
    "globe",
    "space",
    "sites",
    "neighbors",
    "hausdorff",
    "balls",
    "distance",
    "covariance",
    "vecchia",
    "kriging",
];

/// The code of a file or folder, without its comments.
fn code(path: &Path) -> String {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines()
        .flat_map(|line| line.split("//").next())
        .collect()
}

/// The first name of each path that starts at `crate::`, braces included.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| {
        let group = rest
            .strip_prefix('{')
            .and_then(|rest| rest.split(';').next());
        group.map_or(vec![rest], |group| group.split(',').collect())
    });
    let ends_name = |letter: char| !letter.is_alphanumeric() && letter != '_';
    paths
        .flat_map(|path| path.trim().split(ends_name).next())
        .collect()
}

#[test]
fn imports_are_found_alone_and_in_groups() {
    let code = "use crate::base::simd; use crate::{Control, globe}; crate::space::named()";
    assert_eq!(imports(code), ["base", "Control", "globe", "space"]);
}

#[test]
fn no_module_uses_a_later_one() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let rank = ORDER.iter().position(|&name| name == module);
        let later = &ORDER[1 + rank.unwrap_or_else(|| panic!("add {module} to ORDER"))..];
        for name in imports(&code(&path)) {
            assert!(!later.contains(&name), "{module} uses {name}");
        }
    }
}

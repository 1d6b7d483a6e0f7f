//! Paths and folders.

use std::fs::{self, File};
use std::path::Path;

use numaloom_manifests::{Manifests, Object};
use tempfile::tempdir;

use crate::POD;

fn refusal(path: &Path) -> String {
    let message = Manifests::read(&[path]).unwrap_err().to_string();
    let rest = message.strip_prefix(path.to_str().unwrap());
    rest.unwrap().to_owned()
}

#[test]
fn a_folder_gives_its_manifests_by_name() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("below.yaml")).unwrap();
    for name in "c.json a.YAML b.yml notes.txt ._a.yaml below.yaml/d.yaml".split(' ') {
        fs::write(folder.path().join(name), POD.replace("web", name)).unwrap();
    }
    let named = folder.path().join("notes.txt");
    let manifests = Manifests::read(&[&named, folder.path()]).unwrap();
    let names = Vec::from_iter(manifests.objects().iter().map(Object::name));
    assert_eq!(names, ["notes.txt", "a.YAML", "b.yml", "c.json"]);
}

#[test]
fn a_path_that_gives_nothing_is_named() {
    let folder = tempdir().unwrap();
    assert!(refusal(folder.path()).starts_with(": no .yaml"));
    assert!(refusal(&folder.path().join("absent")).starts_with(": No such file"));
    let twice = Manifests::read(&["-", "-"]).unwrap_err();
    assert!(twice.to_string().contains("only once"));
}

#[test]
fn endless_or_huge_input_is_not_read_to_its_end() {
    assert!(refusal(Path::new("/dev/zero")).starts_with(":1: this is binary"));

    let folder = tempdir().unwrap();
    let path = folder.path().join("sparse.yaml");
    fs::write(&path, "# text\n".repeat(10_000)).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    file.set_len(3 << 30).unwrap();
    assert_eq!(refusal(&path), ": it is larger than 2 GiB; split it");
}

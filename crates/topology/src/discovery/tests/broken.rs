use rustix::fs::{CWD, Mode, mkfifoat};

use crate::Machine;
use crate::fixture::{CPU, NODE, Tree, function};

fn assert_refused(tree: &Tree, file: &str, reason: &str) {
    let error = Machine::discover(tree.root()).unwrap_err().to_string();
    assert!(
        error.contains(&format!("{file}\"")) && error.contains(reason),
        "{file}: {error}"
    );
}

#[test]
fn a_file_that_no_kernel_would_write_is_named() {
    let pool = format!("{NODE}/node0/hugepages/hugepages-2048kB/nr_hugepages");
    for (file, text, reason) in [
        (format!("{CPU}/online"), "0-x", "\"0-x\" is not an id"),
        (format!("{CPU}/online"), "", "no online CPU"),
        (format!("{CPU}/online"), "0-4294967295", "ids up to 65535"),
        (format!("{CPU}/online"), "0-65535", "the limit is 8192"),
        (format!("{CPU}/isolated"), "\x1b[2J", "\\u{1b}[2J"),
        (
            format!("{CPU}/cpu1/topology/thread_siblings_list"),
            "5-1",
            "rising range",
        ),
        (
            format!("{CPU}/cpu0/cache/index3/size"),
            "big",
            "a size such as",
        ),
        (format!("{NODE}/online"), "0-9999", "the limit is 1024"),
        (
            format!("{NODE}/node1/meminfo"),
            "Node 1 MemFree: 1 kB",
            "no MemTotal",
        ),
        (
            format!("{NODE}/node1/meminfo"),
            "Node 1 MemTotal: 18446744073709551615 kB",
            "up to 4 PiB",
        ),
        (format!("{NODE}/node1/distance"), "10 far", "\"far\""),
        (pool.clone(), "-1", "a whole number"),
        (pool, "18446744073709551615", "more than 4 PiB"),
        (function("0000:17:00.0", "class"), "display", "a hex id"),
        (function("0000:17:00.0", "numa_node"), "", "a whole number"),
        (
            "proc/driver/nvidia/gpus/0000:17:00.0/information".to_owned(),
            "Device Minor: ../x",
            "Device Minor",
        ),
    ] {
        let tree = Tree::two_sockets();
        tree.nvidia("0000:17:00.0", 0, 0).file(&file, text);
        assert_refused(&tree, &file, reason);
    }
}

#[test]
fn what_must_exist_is_named_when_it_is_missing() {
    assert_refused(&Tree::empty(), CPU, "cannot open");
    let tree = Tree::two_sockets();
    tree.file(format!("{NODE}/online"), "0-2");
    assert_refused(&tree, "node2/cpulist", "cannot open");
}

#[test]
fn endless_files_link_loops_and_pipes_are_refused_and_do_not_hang() {
    let (tree, online) = (Tree::two_sockets(), format!("{CPU}/online"));
    tree.remove(&online).link(&online, "/dev/zero");
    assert_refused(&tree, &online, "longer than 65536 bytes");
    tree.remove(&online).link(&online, "online");
    assert_refused(&tree, &online, "cannot open");
    mkfifoat(CWD, tree.remove(&online).place(&online), Mode::RUSR).unwrap();
    assert_refused(&tree, &online, "no online CPU");
}

#[test]
fn long_lists_and_files_saved_by_an_editor_are_read_whole() {
    let tree = Tree::two_sockets();
    let clean = tree.discover();
    tree.file(
        format!("{CPU}/online"),
        format!("\u{feff}{}0-7\r\n\0", "0,".repeat(5000)),
    );
    assert_eq!(tree.discover(), clean);
}

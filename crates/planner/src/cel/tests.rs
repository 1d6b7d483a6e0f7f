use std::path::Path;

use serde_json::{Value as Json, from_value, json};

use super::{Fault, MAX_BYTES, Program, Value};
use crate::devices::Inventory;
use crate::selectors::input;

fn device(driver: &Json, mut device: Json) -> Value {
    device["name"] = json!("d");
    let pool = json!({"name": "p", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"spec": {"driver": driver.as_str().unwrap_or_default(), "pool": pool, "devices": [device]}});
    let mut inventory = Inventory::default();
    inventory.add_slice(from_value(slice).unwrap()).unwrap();
    input(inventory.shape(0), &[])
}

fn gpu() -> Value {
    let attributes = json!({
        "model": {"string": "H100 SXM"}, "index": {"int": 3}, "ecc": {"bool": true}, "cuda": {"version": "12.4.0"},
        "links": {"ints": [1, 2]}, "pci.io/root": {"string": "pci0000:15"},
    });
    device(
        &json!("gpu.test"),
        json!({"attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}}),
    )
}

fn run(expression: &str) -> Result<bool, Fault> {
    let bound = format!(
        "cel.bind(a, device.attributes['gpu.test'], cel.bind(c, device.capacity['gpu.test'], {expression}))"
    );
    Program::selector(&bound)
        .unwrap_or_else(|it| panic!("{expression}: {it}"))
        .run(gpu())
        .0?
        .truth()
}

#[test]
fn kubernetes_own_cases_agree() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors/cel.json");
    if !path.is_file() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{} is missing",
            path.display()
        );
        return eprintln!("skipped: {} is missing", path.display());
    }
    let mut cases: Vec<Json> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    // These two expect an error because a gate is off.
    cases.retain(|it| it["name"] != "includes-002" && it["name"] != "sharing-006");
    assert_eq!(cases.len(), 74);
    for case in cases {
        let got = match Program::selector(case["expression"].as_str().unwrap()) {
            Err(_) => json!("compile-error"),
            Ok(program) => match program
                .run(device(&case["driver"], case.clone()))
                .0
                .and_then(|it| it.truth())
            {
                Ok(truth) => json!(truth),
                Err(Fault::Failed(_) | Fault::TooCostly) => json!("runtime-error"),
                Err(other) => json!(other.to_string()),
            },
        };
        assert_eq!(got, case["expect"], "{}", case["name"]);
    }
}

#[test]
fn true_expressions_are_true_and_their_negations_false() {
    let expressions = r#"
        device.driver == 'gpu.test' && !device.allowMultipleAllocations && a.ecc
        device.attributes['pci.io'].root.startsWith('pci') && !has(a.root)
        device.attributes['none.io'].size() == 0 && !('none.io' in device.attributes) && !has(device.capacity['x'].y)
        a.?absent.orValue(7) == 7 && a[?'index'].value() == 3 && !a.?absent.hasValue() && a.?absent.or(a.?ecc).value()
        a.?index.optMap(x, x + 1) == optional.of(4) && a.?index.optFlatMap(x, optional.none()) == optional.none()
        [?a.?absent, ?a.?index] == [3] && {?'k': a.?absent}.size() == 0 && {'k': [1]} == {'k': [1]}
        (a.absent == 1 || true) && !(a.absent == 1 && false) && [0, 1].exists(x, 1 / x == 1)
        cel.bind(unused, a.absent, true) && (a.ecc ? true : a.absent)
        c.memory == quantity('81920Mi') && c.memory.isGreaterThan(quantity('80G')) && c.memory.compareTo(quantity('1Ti')) == -1
        quantity('1.5').add(1).sub(quantity('500m')).asInteger() == 2 && !quantity('1m').isInteger() && quantity('1').sub(-2).asInteger() == 3
        quantity('-250m').asApproximateFloat() == -0.25 && quantity('-1').sign() == -1 && !isQuantity('1 GB')
        a.cuda.major() == 12 && a.cuda.minor() == 4 && a.cuda.patch() == 0 && a.cuda.isLessThan(semver('12.10.0'))
        semver('v012.4', true) == a.cuda && semver('1.0.0-rc.1').isLessThan(semver('1.0.0')) && !isSemver('v1.0.0')
        semver('1.0.0+a') == semver('1.0.0+b') && !isSemver('1.0-rc', true)
        a.links.includes(2) && a.index.includes(3) && !a.links.includes('2') && 1 in a.links && a.links[1] == 2
        a.links.all(x, x > 0) && a.links.exists_one(x, x == 2) && a.links.map(x, x * 2).filter(x, x > 2) == [4]
        a.exists(k, v, k == 'index' && v == 3) && a.links.all(i, v, v == i + 1) && a.links.existsOne(i, v, v > 1)
        a.links.transformList(i, v, i > 0, v * 10) == [20] && {'k': 1}.transformMap(k, v, v + 1) == {'k': 2}
        a.links.sum() == 3 && a.links.min() == 1 && a.links.max() == 2 && a.links.isSorted() && ![2, 1].isSorted()
        [3, 1, 3].distinct().sort() == [1, 3] && [5, 6, 5].lastIndexOf(5) == 2 && [5].indexOf(6) == -1 && [1, 2, 3].slice(1, 2) == [2]
        sets.contains([1, 2, 3], a.links) && sets.equivalent([2, 1, 1], a.links) && !sets.intersects([7], a.links)
        a.model.lowerAscii().split(' ') == ['h100', 'sxm'] && a.model.matches(r'^H\d+ ') && a.model.find('[0-9]+') == '100'
        'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'añb'.split('') == ['a', 'ñ', 'b'] && ['x', 'y'].join('-') == 'x-y'
        'añb'.size() == 3 && 'añb'.substring(1, 2) == 'ñ' && 'añb'.charAt(2) == 'b' && 'añbb'.indexOf('b', 3) == 3
        'abab'.lastIndexOf('ab', 1) == 0 && 'aaa'.replace('a', 'bb', 2) == 'bbbba' && '1 2 3'.findAll('[0-9]', 2) == ['1', '2']
        int('12') == 12 && string(a.index) == '3' && uint(2.9) == 2u && double(1) == 1.0 && type(a.model) == string
        a.index < 3.5 && a.index <= 3u && a.index != '3' && 7 / 2 == 3 && -7 % 3 == -1 && 'a' < 'b'
    "#;
    for expression in expressions.trim().lines() {
        assert_eq!(run(expression), Ok(true), "{expression}");
        assert_eq!(run(&format!("!({expression})")), Ok(false), "{expression}");
    }
}

#[test]
fn failures_say_what_failed() {
    for (expression, problem) in [
        ("a.absent == 1 && true", "no such key: absent"),
        ("a.model > 1", "no such overload: > on (string, int)"),
        ("a.index.all(x, true)", "neither a list nor a map"),
        ("a.links[2] == 0", "nothing at the index 2"),
        ("9223372036854775807 + a.index > 0", "out of range"),
        ("1 / (a.index - 3) == 0", "division by zero"),
        ("c.memory == quantity('80 GB')", "80 GB"),
        ("a.cuda == semver('12')", "not a semantic version"),
        ("a.model.substring(5, 2) == ''", "out of range"),
    ] {
        assert!(
            matches!(run(expression), Err(Fault::Failed(it)) if it.contains(problem)),
            "{expression}: {:?}",
            run(expression)
        );
    }
    assert!(matches!(
        run("isURL(a.model) || true"),
        Err(Fault::Unsupported(_))
    ));
}

#[test]
fn mistakes_are_found_before_there_is_a_device() {
    for (expression, problem) in [
        ("device.driver = 'x'", "bad CEL at column"),
        ("", "bad CEL"),
        ("device.driver", "not a string"),
        ("device.name == 'x'", "no field name"),
        ("device.driver == nvidia", "nvidia is not declared"),
        (
            "device.driver == 1",
            "cannot compare a string with a number",
        ),
        (
            "device.capacity['x'].memory >= quantity('1Gi')",
            "a.compareTo(b) >= 0",
        ),
        (
            "device.capacity['x'].memory.isLessThan('1Gi')",
            "write quantity(",
        ),
        ("device.driver.beginsWith('x')", "no function beginsWith()"),
        ("startsWith(device.driver, 'x')", "is a method"),
        ("device.driver.matches('(')", "bad regular expression"),
        ("cel.bind(1, 2, true)", "plain name"),
    ] {
        let error = Program::selector(expression).unwrap_err();
        assert!(error.contains(problem), "{expression}: {error}");
    }
}

#[test]
fn depth_and_size_are_limited() {
    let shapes: [fn(usize) -> String; 8] = [
        |n| format!("{}true{}", "(".repeat(n), ")".repeat(n)),
        |n| format!("{}1{} != []", "[".repeat(n), "]".repeat(n)),
        |n| format!("0{} > 0", "+1".repeat(n)),
        |n| format!("{}true", "!-".repeat(n)),
        |n| format!("device.attributes{}", ".a".repeat(n)),
        |n| format!("{}true", "false&&true?true:".repeat(n)),
        |n| {
            format!(
                "[1]{} != []",
                ".map(x,[[[[[[[[[[[[[[[[[[[[x]]]]]]]]]]]]]]]]]]]])".repeat(n)
            )
        },
        |n| format!("{}true{}", "[1].all(x,".repeat(n), ")".repeat(n)),
    ];
    for shape in shapes {
        assert!(Program::any(&shape(20)).is_ok(), "{}", shape(20));
        assert!(
            Program::any(&shape(200)).unwrap_err().contains("deep"),
            "{}",
            shape(2)
        );
        // The deepest that is allowed must fit a test thread's stack.
        let deepest = (20..200)
            .map_while(|n| Program::any(&shape(n)).ok())
            .last()
            .unwrap();
        assert_ne!(deepest.run(gpu()).0.err(), Some(Fault::TooCostly));
    }
    assert_eq!(run(&["a.index == 0"; 600].join("||")), Ok(false));
    assert!(
        Program::any(&format!("'{}'", "x".repeat(MAX_BYTES)))
            .unwrap_err()
            .contains("the limit is 10240")
    );
}

#[test]
fn work_and_memory_are_limited() {
    let doubling = |start: &str, twice: &str, end: &str| {
        format!(
            "cel.bind(x, {start}, {}{end}{})",
            format!("cel.bind(x, {twice}, ").repeat(24),
            ")".repeat(24)
        )
    };
    for expression in [
        doubling("'0123456789'", "x + x", "x == ''"),
        doubling("[1]", "x + x", "x == []"),
        doubling("[1]", "[x, x]", "x == x"),
        doubling("'ab'", "x.replace('', x)", "x == ''"),
        doubling("'ab'", "x.split('').join(x)", "x == ''"),
        format!(
            "{}true{} || true",
            "[1,2,3,4,5,6,7,8].all(x, ".repeat(9),
            ")".repeat(9)
        ),
    ] {
        assert_eq!(run(&expression), Err(Fault::TooCostly), "{expression}");
    }
    assert!(matches!(
        run("a.model.matches('((a{99}){99}){99}')"),
        Err(Fault::Unsupported(_))
    ));
}

#[test]
fn no_jumble_of_tokens_panics() {
    let tokens: Vec<_> = r#"device .attributes .capacity ['gpu.test'] .model .links .?x [? ( ) ( ) [ ] { } , . ? : ! - + * / % == < && || in
        1 0u -9223372036854775808 1e999 0x 'é' "\u12" '\xff' b'\777' r' ''' ` é \ // null true x has( .all(x, .map(x, cel.bind(x,
        .substring( .split( .charAt( .matches( quantity( semver( int( .sort() .size() T{"#.split_whitespace().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let (device, mut ran) = (gpu(), 0);
    for _ in 0..30_000 {
        let text: String = (0..rng.usize(1..8))
            .map(|_| tokens[rng.usize(..tokens.len())])
            .collect();
        if let Ok(program) = Program::any(&text) {
            drop(program.run(device.clone()));
            ran += 1;
        }
    }
    assert!(ran > 300, "{ran}");
}

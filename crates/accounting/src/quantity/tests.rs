use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn prints_in_canonical_form() {
    for (text, canonical) in [
        ("0", "0"),
        ("-0Gi", "0"),
        ("0e999999999999", "0"),
        ("+007", "7"),
        ("1.", "1"),
        (".5", "500m"),
        ("1.5", "1500m"),
        ("1000m", "1"),
        ("1000", "1k"),
        ("1024", "1024"),
        ("1.G", "1G"),
        ("1E", "1E"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("-2048Ki", "-2Mi"),
        ("0.5Ki", "512"),
        ("0.9765625Ki", "1k"),
        ("1.953125Ki", "2000"),
        ("1.1Ki", "1126400m"),
        ("15Ei", "15Ei"),
        ("1E3", "1e3"),
        ("1e+4", "10e3"),
        ("12e-1", "1200e-3"),
        ("10e-1", "1"),
        ("1000n", "1u"),
        ("18446744073709551615", "18446744073709551615"),
    ] {
        assert_eq!(q(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn rounds_away_from_zero_to_a_billionth() {
    assert_eq!(q("0.1n"), q("1n"));
    assert_eq!(q("-1.0000000001"), q("-1000000001n"));
    assert_eq!(q("1e-9223372036854775808"), q("1n"));
    assert_eq!(q("0.000000000001Ki"), q("2n"));
    assert_eq!(
        q(&format!("1.{}1Gi", "0".repeat(200))),
        q("1073741824000000001n")
    );
}

#[test]
fn refuses_garbage_and_overflow() {
    for text in [
        "", ".", "-", "Gi", "1K", "1gi", "1GB", "1 Gi", " 1", "1.2.3", "--1", "1e", "1e1.5",
        "1e3Ki", "1,5", "0x10", "NaN", "１",
    ] {
        assert_eq!(
            text.parse::<Quantity>(),
            Err(ParseQuantityError::Malformed(text.into()))
        );
    }
    for text in [
        "16Ei",
        "-19E",
        "18446744073709551615.1",
        "1e9223372036854775807",
        &"9".repeat(200),
    ] {
        assert_eq!(
            text.parse::<Quantity>(),
            Err(ParseQuantityError::TooLarge(text.into()))
        );
    }
    assert_eq!(
        "0".repeat(257).parse::<Quantity>(),
        Err(ParseQuantityError::TooLong(257))
    );
}

#[test]
fn counts_round_up_and_are_never_negative() {
    assert_eq!(q("1001m").to_units(), Some(2));
    assert_eq!(q("1n").to_millis(), Some(1));
    assert_eq!(q("-1n").to_units(), None);
    assert_eq!(q("1Ei").to_millis(), None);
}

#[test]
fn arithmetic_keeps_the_format_and_reports_overflow() {
    let sum = |a: Quantity, b| a.checked_add(q(b)).unwrap().to_string();
    assert_eq!(sum(Quantity::ZERO, "1Gi"), "1Gi");
    assert_eq!(sum(Quantity::from_bytes(1024), "1024"), "2Ki");
    assert_eq!(sum(q("1024"), "1Ki"), "2048");
    assert_eq!(q("1").checked_sub(q("1500m")), Some(q("-500m")));
    assert_eq!(q("8Ei").checked_add(q("8Ei")), None);
    assert_eq!(q("-8Ei").checked_sub(q("8Ei")), None);
    assert_eq!(q("8Ei").checked_mul(2), None);
    assert_eq!(q("8Ei").checked_mul(u64::MAX), None);
}

#[test]
fn reads_strings_bare_numbers_and_api_objects() {
    let read: Vec<Quantity> = serde_json::from_str(r#"[" 2Gi ", 3, -4, 0.1, 1e3]"#).unwrap();
    assert_eq!(
        serde_json::to_string(&read).unwrap(),
        r#"["2Gi","3","-4","100m","1k"]"#
    );
    for json in ["true", "null", r#""lots""#, "1e300"] {
        assert!(serde_json::from_str::<Quantity>(json).is_err(), "{json}");
    }
    assert_eq!(ApiQuantity::from(q("0.5Gi")).0, "512Mi");
    assert_eq!(
        Quantity::try_from(&ApiQuantity("80G".into())),
        Ok(q("80e9"))
    );
}

fn quantities() -> impl Strategy<Value = Quantity> {
    "-?[0-9]{1,4}(\\.[0-9]{0,12})?([numkMGT]|[KMGT]i|e-?[0-9])?".prop_map(|text| q(&text))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printing_loses_nothing(quantity in quantities()) {
        let text = quantity.to_string();
        prop_assert!(!text.contains('.'));
        prop_assert_eq!(q(&text), quantity);
    }

    #[test]
    fn parsing_agrees_with_integer_arithmetic(whole in 0..8_u128, fraction in 0..100_000_000_000_u128, place in 0..6_usize) {
        let suffix = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][place];
        let nanos = ((whole * 100_000_000_000 + fraction) << (10 * (place + 1))).div_ceil(100);
        prop_assert_eq!(q(&format!("{whole}.{fraction:011}{suffix}")).nanos, nanos.cast_signed());
    }

    #[test]
    fn counts_survive_text(count: u64) {
        prop_assert_eq!(q(&Quantity::from_units(count).to_string()).to_units(), Some(count));
        prop_assert_eq!(q(&Quantity::from_bytes(count).to_string()).to_units(), Some(count));
        prop_assert_eq!(q(&Quantity::from_millis(count).to_string()).to_millis(), Some(count));
    }

    #[test]
    fn arithmetic_and_order_agree(a in quantities(), b in quantities()) {
        let sum = a.checked_add(b).unwrap();
        prop_assert_eq!(sum.checked_sub(b), Some(a));
        prop_assert_eq!(sum.cmp(&a), b.cmp(&Quantity::ZERO));
        prop_assert_eq!(a.checked_mul(2), a.checked_add(a));
    }

    #[test]
    fn any_text_is_refused_or_prints_as_its_value(text in "[-+0-9.eEKiMmné]{0,8}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(q(&quantity.to_string()), quantity);
        }
    }
}

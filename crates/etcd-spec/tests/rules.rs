//! Settings and upgrade paths, across versions.

#![cfg(test)]

use std::collections::BTreeMap;

use provision_spec::{
    DEFAULTS_EDITION, Exposure, Line, Transition, Version, default_settings, defects, edition_of,
    effective_settings, end_of_life, overlay_settings, render_settings, renews_leases_by_token,
    transition,
};

fn v(text: &str) -> Version {
    text.parse().unwrap()
}

/// Reads `key=value` pairs that are separated by spaces.
fn settings(text: &str) -> BTreeMap<String, String> {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[test]
fn a_setting_is_spelled_for_each_version_whichever_name_it_is_given() {
    let old = settings(
        "experimental-corrupt-check-time=1h experimental-initial-corrupt-check=true \
         experimental-enable-lease-checkpoint=false",
    );
    let new = settings(
        "corrupt-check-time=1h feature-gates=InitialCorruptCheck=true,LeaseCheckpoint=false",
    );
    for given in [&old, &new] {
        for (version, wanted) in
            [("3.4.45", &old), ("3.5.30", &old), ("3.6.0", &new), ("3.7.1", &new)]
        {
            assert_eq!(render_settings(given, v(version)).as_ref(), Ok(wanted), "{version}");
        }
    }
    let freelist = settings("backend-bbolt-freelist-type=map");
    let prefixed = settings("experimental-backend-bbolt-freelist-type=map");
    assert_eq!(render_settings(&freelist, v("3.4.45")), Ok(prefixed.clone()));
    assert_eq!(render_settings(&prefixed, v("3.5.0")), Ok(freelist));
}

#[test]
fn a_refused_setting_says_what_to_do() {
    for (given, version, hint) in [
        ("max-learners=2", "3.5.30", "3.6.0 or later"),
        ("tls-min-version=TLS1.3", "3.5.7", "3.5.8 or later"),
        ("experimental-compact-hash-check-enabled=true", "3.4.45", "3.5.5 or later"),
        ("enable-v2=true", "3.6.0", "3.5 is the last"),
        ("feature-gates=PriorityRequest=true", "3.6.14", "3.7.0 or later"),
        ("feature-gates=LeaseCheckpiont=true", "3.6.14", "`LeaseCheckpoint`"),
        ("feature-gates=LeaseCheckpoint", "3.6.14", "true or false"),
        ("feature-gates=LeaseCheckpointPersist=true", "3.6.14", "LeaseCheckpoint=true"),
        ("quota-backend-byte=1", "3.5.30", "`quota-backend-bytes`"),
        ("ETCD_SNAPSHOT_COUNT=1", "3.5.30", "`snapshot-count`"),
        ("initial-corrupt-check=true", "3.5.30", "`experimental-initial-corrupt-check`"),
        ("quota-backend-bytes=8GiB", "3.5.30", "plain digits"),
        ("heartbeat-interval=100ms", "3.5.30", "without a unit"),
        ("heartbeat-interval=300", "3.5.30", "set both"),
        ("election-timeout=50001", "3.5.30", "50000"),
        ("pre-vote=yes", "3.5.30", "true or false"),
        ("log-level=warning", "3.5.30", "warn, error"),
        ("auto-compaction-retention=1d", "3.5.30", "72h"),
        ("auto-compaction-mode=revision auto-compaction-retention=1h", "3.5.30", "revisions"),
        ("corrupt-check-time=1h experimental-corrupt-check-time=2h", "3.6.0", "keep one"),
        ("data-dir=/x", "3.5.30", "`etcd.data_dir`"),
        ("initial-cluster-state=existing", "3.5.30", "`members`"),
        ("force-new-cluster=true", "3.5.30", "`recover`"),
    ] {
        let error = render_settings(&settings(given), v(version)).unwrap_err();
        assert!(error.hint.contains(hint), "{given}: {error:?}");
        assert!(settings(given).contains_key(&error.key), "{given}: {error:?}");
    }
}

#[test]
fn an_overlay_replaces_a_setting_under_any_name() {
    let base =
        settings("corrupt-check-time=1h feature-gates=LeaseCheckpoint=true,CompactHashCheck=true");
    let over = settings(
        "experimental-corrupt-check-time=2h experimental-enable-lease-checkpoint=false \
         feature-gates=InitialCorruptCheck=true",
    );
    let wanted = settings(
        "corrupt-check-time=2h \
         feature-gates=CompactHashCheck=true,InitialCorruptCheck=true,LeaseCheckpoint=false",
    );
    assert_eq!(render_settings(&overlay_settings(&base, &over), v("3.6.14")), Ok(wanted));
}

/// Changing what an edition yields would restart every cluster that was built with it.
#[test]
fn the_first_edition_of_defaults_is_frozen() {
    let wanted =
        settings("auto-compaction-mode=periodic auto-compaction-retention=1h pre-vote=true");
    for line in Line::SUPPORTED {
        assert_eq!(default_settings(1, line.patch(0)), wanted);
        assert_eq!(effective_settings(1, &settings(""), line.patch(0)).as_ref(), Ok(&wanted));
    }
}

#[test]
fn revision_mode_does_not_inherit_a_time() {
    let user = settings("auto-compaction-mode=revision pre-vote=false");
    assert_eq!(effective_settings(DEFAULTS_EDITION, &user, v("3.5.15")), Ok(user));
}

#[test]
fn safe_changes_of_version() {
    for (from, to, wanted) in [
        ("3.5.30", "3.5.30", Transition::None),
        ("3.5.30", "3.5.16", Transition::Patch),
        ("3.4.23", "3.5.16", Transition::Upgrade { warning: None }),
        ("3.5.32", "3.6.0", Transition::Upgrade { warning: None }),
        ("3.6.11", "3.7.0", Transition::Upgrade { warning: None }),
        ("3.7.1", "3.6.14", Transition::Downgrade),
        ("3.6.14", "3.5.30", Transition::Downgrade),
        ("3.5.30", "3.4.32", Transition::DowngradeByFlag),
    ] {
        assert_eq!(transition(v(from), v(to)), Ok(wanted), "{from} to {to}");
    }
    let warned = transition(v("3.5.26"), v("3.6.14"));
    assert!(
        matches!(warned, Ok(Transition::Upgrade { warning: Some(text) }) if text.contains("3.5.32"))
    );
}

#[test]
fn an_unsafe_change_names_the_way() {
    for (from, to, way) in [
        ("3.5.25", "3.6.14", "3.5.32 or a later 3.5 and apply, then to 3.6.14"),
        ("3.6.10", "3.7.1", "3.6.11 or a later 3.6 and apply, then to 3.7.1"),
        ("3.4.23", "3.6.14", "3.5.32 or a later 3.5 and apply, then to 3.6.14"),
        ("3.7.1", "3.5.30", "3.6.11 or a later 3.6 and apply, then to 3.5.30"),
        ("3.5.30", "3.4.31", "3.4.32 or a later 3.4"),
    ] {
        let hint = transition(v(from), v(to)).unwrap_err().hint();
        assert_eq!(hint, format!("set `etcd.version` to {way}"));
    }
    assert_eq!(transition(v("3.3.27"), v("3.4.45")).unwrap_err().through, []);
}

#[test]
fn every_way_that_is_named_is_safe() {
    let all = || Line::SUPPORTED.into_iter().flat_map(|line| (0..40).map(move |n| line.patch(n)));
    for (from, to) in all().flat_map(|from| all().map(move |to| (from, to))) {
        let Err(refused) = transition(from, to) else { continue };
        let end = refused.through.iter().fold(from, |at, &next| {
            assert!(transition(at, next).is_ok(), "{refused:?}");
            next
        });
        assert_eq!(end.minor_line(), to.minor_line(), "{refused:?}");
    }
}

#[test]
fn defects_touch_the_versions_and_clusters_that_they_are_of() {
    let of = |version, auth, tls, members| {
        let found = defects(v(version), Exposure { auth, tls, members });
        Vec::from_iter(
            found.map(|defect| format!("{} {}", defect.id, defect.fixed_in(v(version)).unwrap())),
        )
    };
    for sound in ["3.5.33", "3.6.14", "3.7.1", "3.7.9"] {
        assert_eq!(of(sound, true, true, 1), [""; 0], "{sound}");
    }
    assert_eq!(of("3.5.30", false, false, 3), [""; 0]);
    assert_eq!(of("3.7.0", false, true, 3), ["GHSA-6vch-q96h-7gc3 3.7.1"]);
    assert_eq!(of("3.4.45", true, false, 3), ["GHSA-xg4h-6gfc-h4m8 3.5.33"]);
    assert_eq!(
        of("3.5.26", true, false, 3),
        [
            "GHSA-xg4h-6gfc-h4m8 3.5.33",
            "etcd PR 21681 3.5.30",
            "CVE-2026-33413 3.5.28",
            "CVE-2026-33343 3.5.28",
            "etcd PR 21378 3.5.28"
        ]
    );
    assert_eq!(
        of("3.6.3", false, false, 3),
        ["etcd PR 21378 3.6.9", "etcd PR 20650 3.6.5", "etcd PR 20387 3.6.4"]
    );
    assert!(of("3.5.2", false, false, 3).contains(&"etcd PR 13908 3.5.3".into()));
    assert_eq!(of("3.5.4", false, false, 1).len(), of("3.5.4", false, false, 3).len() + 1);
    assert!(end_of_life(v("3.4.45")).is_some() && end_of_life(v("3.5.0")).is_none());
}

#[test]
fn keep_alives_need_a_token_from_the_releases_that_guard_them() {
    let versions = ["3.4.41", "3.4.42", "3.5.27", "3.5.28", "3.6.8", "3.6.9", "3.7.0"];
    assert_eq!(
        versions.map(|version| renews_leases_by_token(v(version))),
        [false, true, false, true, false, true, true]
    );
}

#[test]
fn every_built_in_checksum_has_two_sources_and_is_found() {
    for row in include_str!("../src/checksums.tsv").lines().filter(|row| !row.starts_with('#')) {
        let [version, arch, sum, sources] = Vec::from_iter(row.split('\t'))[..] else {
            panic!("{row}")
        };
        let owners = std::collections::BTreeSet::from_iter(
            sources.split(',').map(|source| source.split('/').next()),
        );
        assert!(
            owners.len() >= 2
                && sum.len() == 64
                && sum.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "{row}"
        );
        assert_eq!(
            provision_spec::release::known_checksum(v(version), arch.parse().unwrap()),
            Some(sum)
        );
    }
}

#[test]
fn new_clusters_check_their_hashes_where_that_is_sound_and_the_flags_tell_the_edition() {
    let flags =
        |edition, version| effective_settings(edition, &Default::default(), v(version)).unwrap();
    let editions = ["3.4.37", "3.5.15", "3.5.16", "3.6.14", "3.7.1"]
        .map(|version| edition_of(&flags(2, version)));
    assert_eq!(editions, [1, 1, 2, 2, 2]);
    assert_eq!(flags(2, "3.7.1")["feature-gates"], "CompactHashCheck=true");
    assert_eq!(edition_of(&flags(1, "3.6.14")), 1);
}

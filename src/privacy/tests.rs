use proptest::prelude::*;

use super::*;

fn scrubber(users: &[&str], hosts: &[&str]) -> Scrubber {
    let set = |all: &[&str]| all.iter().map(|&word| word.into()).collect();
    let private = Private {
        homes: set(&["/nfs/u/mlopez/", "/root", "/", "/home/ann"]),
        users: set(users),
        hosts: set(hosts),
        secrets: set(&["hunter2+x"]),
        variables: [("CASE".into(), "big one".into())].into(),
        workdir: None,
    };
    Scrubber::new(&private, &["Apollo".into(), "io.s".into()]).unwrap()
}

#[test]
fn each_name_has_one_stand_in_wherever_it_is() {
    let scrubber = scrubber(&["mlopez", "root"], &["cn1", "cn10.hpc.example.org", "vm"]);
    for (text, expected) in [
        (
            "at /nfs/u/mlopez/src/a.c:3 and /scratch/MLopez_2/x",
            "at /home/user/src/a.c:3 and /scratch/user_2/x",
        ),
        (
            "[cn1:77] cn10 cn10.hpc.example.org cn1.hpc.example.org cn11",
            "[host1:77] host2 host2 host1 cn11",
        ),
        (
            "ompi.vm.0 nvme \x1b[1;31mvm\x1b[0m \"a\\nvm\"",
            "ompi.host3.0 nvme \x1b[1;31mhost3\x1b[0m \"a\\nhost3\"",
        ),
        (
            "--allow-run-as-root /root/x -L/root /usr/root /rootfs",
            "--allow-run-as-root /home/user/x -L/home/user /usr/root /rootfs",
        ),
        ("/home/kim/lib of apollo, libio.so", "/home/someone/lib of hidden1, libhidden2o"),
        (
            "/home/ann. /home/annette.b/x /home/users/al/x",
            "/home/user. /home/someone/x /home/someone/x",
        ),
        ("cn13.HPC.example.org vm.CS.ACME.COM vm.data.h5", "cn13.site.example host3 host3.data.h5"),
        (
            " Configured by: kim@build7\nConfigured by: Ninja",
            " Configured by: WITHHELD\nConfigured by: Ninja",
        ),
    ] {
        assert_eq!(scrubber.text(text), expected);
        assert_eq!(scrubber.text(expected), expected);
    }
    assert_eq!(Vec::from_iter(&scrubber.spared), ["root"]);
}

#[test]
fn a_secret_is_known_by_its_value_its_name_or_its_form() {
    let scrubber = scrubber(&[], &[]);
    let github = format!("ghp_{}", "a1".repeat(18));
    for (text, expected) in [
        ("xhunter2+xy", "xWITHHELDy"),
        ("DB_PASSWORD=letmein now", "DB_PASSWORD=WITHHELD now"),
        (r#"{"api_key": "abcdefg"}"#, r#"{"api_key": "WITHHELD"}"#),
        ("https://me:pw@example.org/x", "https://WITHHELD@example.org/x"),
        ("https://me:p@ss@example.org/", "https://WITHHELD@example.org/"),
        (r#""password":"a horse" token = 'abcdef'"#, r#""password":"WITHHELD" token = 'WITHHELD'"#),
        ("password = abcdef password=ab&cdef", "password = WITHHELD password=WITHHELD"),
        ("DB_PASS=abcdef app --password ghijkl", "DB_PASS=WITHHELD app --password WITHHELD"),
        ("CASE=big ones", "CASE=big ones"),
        (&github, "WITHHELD"),
        ("--env 'CASE=big one', CASE: \"big one\"", "--env 'CASE=WITHHELD', CASE: \"WITHHELD\""),
    ] {
        assert_eq!(scrubber.text(text), expected);
    }
    let innocent =
        "MPI_Comm_split (key=0) tokens: 4 H5O_token_t token = next(); https://example.org/a@b";
    assert_eq!(scrubber.text(innocent), innocent);
}

#[test]
fn a_variable_is_public_if_it_is_on_the_list_and_looks_like_no_secret() {
    assert!(is_public("OMPI_MCA_io", "^ompio") && is_public("FI_PROVIDER", "tcp"));
    assert!(!is_public("PATH", "/bin") && !is_secret("PWD", "/x") && !is_secret("MONKEY", "1"));
    for (name, value) in
        [("HDF5_S3_ACCESS_KEY", "x"), ("UCX_auth", "x"), ("HDF5_URL", "s3://a:b@c")]
    {
        assert!(is_secret(name, value) && !is_public(name, value), "{name}");
    }
    let line = [
        "app",
        "--token",
        "abcdef",
        "--pass",
        "--verbose",
        "env.MY_KEY=ghijkl",
        "--size",
        "1000000",
        "fetch --auth mnopqr && X_PWD=stuvwx ./prep",
    ];
    let line = line.map(String::from);
    assert_eq!(secrets::in_command(&line), ["abcdef", "ghijkl", "mnopqr", "stuvwx"]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_surroundings_hide_a_name_or_a_secret(
        parts in proptest::collection::vec(r"\PC{0,3}|mlopez|hunter2\+x|/nfs/u/mlopez|/home/|cn1|[\n.\\]", 0..12),
    ) {
        static SCRUBBER: std::sync::LazyLock<Scrubber> = std::sync::LazyLock::new(|| scrubber(&["mlopez"], &["cn1"]));
        let scrubbed = SCRUBBER.text(&parts.concat());
        prop_assert!(!scrubbed.contains("mlopez") && !scrubbed.contains("hunter2+x"), "{}", scrubbed);
    }
}

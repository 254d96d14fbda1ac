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
        directories: set(&["/gpfs/Big Plan/case", "runs/alpha", "/usr/lib", "/tmp"]),
        accounts: set(&["m4711"]),
        workdir: None,
    };
    Scrubber::new(&private, &["Apollo".into(), "io.s".into()], set(&["g0/sub/d", "8.1.25.17"]))
        .unwrap()
}

#[test]
fn each_name_has_one_stand_in_wherever_it_is() {
    let scrubber = scrubber(&["mlopez", "root"], &["cn1", "cn10.hpc.example.org", "vm"]);
    for (text, expected) in [
        ("MLopez_2 is charged to m4711", "user_2 is charged to account"),
        (
            "[cn1:77] cn10 cn10.hpc.example.org cn1.hpc.example.org cn11",
            "[host1:77] host2 host2 host1 cn11",
        ),
        (
            "ompi.vm.0 nvme \x1b[1;31mvm\x1b[0m \"a\\nvm\"",
            "ompi.host3.0 nvme \x1b[1;31mhost3\x1b[0m \"a\\nhost3\"",
        ),
        ("--allow-run-as-root", "--allow-run-as-root"),
        ("apollo, libio.so", "hidden1, libhidden2o"),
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
        ("https://me:pw@example.org/x", "https://EMAIL-ADDRESS/x"),
        ("https://me:p@ss@example.org/", "https://EMAIL-ADDRESS/"),
        (r#""password":"a horse" token = 'abcdef'"#, r#""password":"WITHHELD" token = 'WITHHELD'"#),
        ("password = abcdef password=ab&cdef", "password = WITHHELD password=WITHHELD"),
        ("DB_PASS=abcdef app --password ghijkl", "DB_PASS=WITHHELD app --password WITHHELD"),
        ("srun --account=abc --account d", "srun --account=WITHHELD --account WITHHELD"),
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
    for name in ["PATH", "LD_LIBRARY_PATH", "LOADEDMODULES", "OMPI_MCA_plm_slurm_args"] {
        assert!(!is_public(name, "x"), "{name}");
    }
    assert!(!is_secret("PWD", "/x") && !is_secret("MONKEY", "1"));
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

#[test]
fn a_path_outside_the_systems_directories_keeps_its_last_part() {
    let scrubber = scrubber(&[], &[]);
    for (text, expected) in [
        ("at /proj/x/src/a.c:3, in ../x/b.c and x/y/z.", "at .../a.c:3, in .../b.c and .../z."),
        ("X=/opt/x/lib:/usr/lib/y -L/opt/x/lib", "X=.../lib:/usr/lib/y -L.../lib"),
        ("/usr/lib/../../proj/x/a /dev/shm/x/a /usr/src/x/a", ".../a .../a .../a"),
        ("in /gpfs/Big Plan/case, or /gpfs/Big Plan/case/x/a", "in ..., or .../a"),
        ("(/root) /home/kim /home/users/al/ /home/annette/x", "(...) ... ... .../x"),
        ("waits on runs/alpha/out, and ...ut/x/out", "waits on .../out, and .../out"),
        ("#3  app+0x1 in f (...) at /a b/c d/e.c:9", "#3  app+0x1 in f (...) at .../e.c:9"),
        ("0123456789abcdef  /a b/app", "0123456789abcdef  .../app"),
        ("    under way  H5Fopen a b/c", "    under way  H5Fopen .../c"),
        (
            "  0.1  0.2  MPI_Bcast the communicator of a/c",
            "  0.1  0.2  MPI_Bcast the communicator of .../c",
        ),
        (
            "(unable to open: name = 'a b/c', errno = 2)",
            "(unable to open: name = '.../c', errno = 2)",
        ),
        ("(cut off: name = '/proj/x/plan) and waits", "(cut off: name = '...) and waits"),
        ("s3://bucket/x/a.h5 ufs:/proj/x/a", "s3:.../a.h5 ufs:.../a"),
    ] {
        assert_eq!(scrubber.text(text), expected);
        assert_eq!(scrubber.text(expected), expected);
    }
    let innocent = "I/O for write/SWMR on 12/30/2026, by ./app in /tmp and /usr/lib/a/b.so; H5Dwrite failed \
        on /g/h/d; first g0/sub/d; https://github.com/HDFGroup/hdf5/issues/118";
    assert_eq!(scrubber.text(innocent), innocent);
}

#[test]
fn code_loses_only_the_users_own_directories() {
    let code = |path| {
        format!(
            "#include <sys/types.h>\nn = a/b.c + runs/alpha/2; /* x */ f(\"/g/d\", \"{path}\");"
        )
    };
    for path in ["/gpfs/Big Plan/case/x/a.h5", "/home/kim/x/a.h5"] {
        assert_eq!(scrubber(&[], &[]).code(&code(path)), code("./a.h5"));
    }
}

#[test]
fn addresses_are_replaced_and_versions_are_not() {
    let scrubber = scrubber(&["mlopez"], &["cn1.hpc.example.org"]);
    for (text, expected) in [
        ("<a.b+c@uni.edu>, kim@cn1.hpc.example.org.", "<EMAIL-ADDRESS>, EMAIL-ADDRESS."),
        (
            "[mpiexec@cn1.hpc.example.org] [proxy:0:1@cn1.hpc.example.org]",
            "[mpiexec@host1] [proxy:0:1@host1]",
        ),
        (
            "tcp://10.1.2.3:80 if=192.168.0.0/16 n-8.8.8.8.",
            "tcp://IP-ADDRESS:80 if=IP-ADDRESS/16 n-IP-ADDRESS.",
        ),
        (
            "[2001:db8::7]:22 node:fe80::1%eth0 ::ffff:10.1.2.3",
            "[IP-ADDRESS]:22 node:IP-ADDRESS%eth0 ::ffff:IP-ADDRESS",
        ),
        ("2001:db8:0:1:2:3:4:5:8080 fd00::1.", "IP-ADDRESS:8080 IP-ADDRESS."),
    ] {
        assert_eq!(scrubber.text(text), expected);
    }
    let innocent = "HDF5 1.12.2.3, HDF5 (1.12.2.3), Version:   4.1.2.3, libx.so.1.2.3.4, v1.2.3.4, 1.2.3.4.5, \
        19.1.3.304, at 8.1.25.17, 127.0.0.1, 2026:12:30, Face::add, feed::add, hdf5@1.14.3, H5Fflush@nth=3";
    assert_eq!(scrubber.text(innocent), innocent);
}

#[test]
fn only_the_messages_of_hdf5_and_mpi_are_told_from_a_log() {
    // A line is marked with whether it is one.
    let marked = include_str!("messages.txt");
    let log: String = marked.split_inclusive('\n').map(|line| &line[1..]).collect();
    let marks = |judged: Vec<(&str, bool)>, framed: char| {
        for (line, (_, is_message)) in marked.lines().zip(judged) {
            assert_eq!(is_message, line.starts_with(['+', framed]), "{line}");
        }
    };
    marks(diagnostics::of_program(&log), '+');
    marks(diagnostics::of_launcher(&log), 'L');
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn no_surroundings_hide_a_name_or_a_secret(
        parts in proptest::collection::vec(r"\PC{0,3}|mlopez|hunter2\+x|/nfs/u/mlopez|/home/|cn1|[\n.\\]", 0..12),
    ) {
        static SCRUBBER: std::sync::LazyLock<Scrubber> = std::sync::LazyLock::new(|| scrubber(&["mlopez"], &["cn1"]));
        let scrubbed = SCRUBBER.text(&parts.concat());
        prop_assert!(!scrubbed.contains("mlopez") && !scrubbed.contains("hunter2+x"), "{}", scrubbed);
    }

    #[test]
    fn no_surroundings_hide_a_directory_or_an_address(
        before in r"\PC{0,3}[ '=(\n]", after in r"[ '),\n]\PC{0,3}",
        private in r"(/[a-z.]{1,3}){0,2}/zebra(/[a-z]{1,3}){1,2}|zebra@[a-z]{1,3}\.org|10\.77\.[0-9]\.1|2001:77::[1-9]",
    ) {
        static SCRUBBER: std::sync::LazyLock<Scrubber> = std::sync::LazyLock::new(|| scrubber(&[], &[]));
        let scrubbed = SCRUBBER.text(&format!("{before}{private}{after}"));
        prop_assert!(!["zebra", ".77.", ":77:"].iter().any(|part| scrubbed.contains(part)), "{}", scrubbed);
    }
}

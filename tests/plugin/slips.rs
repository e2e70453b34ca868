//! What `resize` makes of a size that was not meant.

use volgrow_lab::{GIB, MIB, driverless_csi};

use crate::{expect, plane, request_of, run, served_node};

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_slipped_unit_needs_a_flag_and_the_plan_gives_the_total_and_the_warnings() {
    let (node, ns) = (served_node(), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    let resize = |more: &str| {
        run(
            &ns,
            format!("resize {} --to 50Ti --yes {more}", volume.claim.name()),
        )
    };
    expect(
        &resize(""),
        4,
        &["163840 times its 320Mi", "--allow-large-step"],
    );
    assert_eq!(request_of(&volume.claim), 320 * MIB);
    expect(
        &resize("--allow-large-step --dry-run"),
        0,
        &["adds 49.99Ti in all", "655360 allocation groups"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_request_that_no_controller_has_taken_up_is_lowered_and_a_share_is_whole_gibibytes() {
    let ns = plane().namespace();
    let [typed, stepped] = [(); 2].map(|()| ns.claim(driverless_csi(), 7 * GIB).create());
    typed.request(500 * GIB);
    expect(
        &run(&ns, format!("resize {} --to 50Gi --yes", typed.name())),
        0,
        &[],
    );
    expect(
        &run(&ns, format!("resize {} --by 20% --yes", stepped.name())),
        0,
        &[],
    );
    assert_eq!([&typed, &stepped].map(request_of), [50 * GIB, 9 * GIB]);
}

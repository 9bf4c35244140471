"""The command line. Nothing here imports pandas or starts R until a command needs it."""

from cytepool.cli.application import add_command, new_app, run_app
from rparity.user.cli import analyses, downstream, installation, look_up, porting

app = new_app("Port an R script to Python, check cytepool against R, and learn where and why the two differ.")

for _command in (
    analyses.check,
    analyses.diff,
    porting.port,
    installation.doctor,
    installation.probe,
    look_up.conventions,
    look_up.differences,
):
    add_command(app, _command)

app.info.cls = downstream.RoutingCheck
for _check in downstream.COMMANDS:
    add_command(app, _check)
    app.registered_commands[-1].hidden = True


def main() -> None:
    """Run the command that the process was started with."""
    run_app(app, "rparity")

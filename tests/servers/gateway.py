"""An nginx server that runs the deployment's gateway configuration."""

import grp
import os
import pwd
import socket
from string import Template

from rensou_services.runtime.programs import fetch_program
from tests.servers.compose import ROOT
from tests.servers.process import HOST, Server, find_free_port


class Gateway(Server):
    """`upstreams` maps `ingest`, `recommender` and `collector` to their `HOST:PORT` addresses."""

    def __init__(self, **upstreams):
        super().__init__()
        self.url = f"http://{HOST}:{self.port}"
        self.access_log = self.temp_directory / "access"
        template = Template((ROOT / "deploy" / "gateway.conf.template").read_text())
        server_config = template.safe_substitute(
            {f"GATEWAY_{name.upper()}": address for name, address in upstreams.items()},
            NGINX_LOCAL_RESOLVERS=f"{HOST}:{find_free_port()}",
        )
        server_config = server_config.replace("listen 8750", f"listen {HOST}:{self.port}")
        server_config = server_config.replace("/dev/stdout", str(self.access_log))
        module_names = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        temp_path_directives = "".join(
            f"{module}_temp_path {self.data / module};\n" for module in module_names
        )
        user = f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
        (self.temp_directory / "nginx.conf").write_text(
            f"user {user};\n"
            f"daemon off; master_process off; pid {self.temp_directory / 'pid'};\n"
            "error_log stderr notice;\n"
            f"events {{}}\nhttp {{\naccess_log off;\n{temp_path_directives}{server_config}}}\n"
        )

    def build_command(self):
        # PATH is ignored, because distributions ship an older nginx than the container image.
        nginx = fetch_program(["nginx"], "nginx")
        return [nginx, "-e", "stderr", "-c", self.temp_directory / "nginx.conf"]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

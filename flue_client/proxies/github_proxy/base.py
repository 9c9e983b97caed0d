"""What the GitHub proxy's REST, GraphQL and git handlers share: the site, API and policy."""

from flue_client.proxies.context import ProxyContext
from flue_client.proxies.declarations import GitHubProxy
from flue_client.proxies.github_proxy import scope
from flue_client.proxies.github_proxy.api import Api
from flue_client.proxies.github_proxy.site import GitHubSite
from flue_client.proxies.paths import spell
from flue_client.proxies.policy import Policy, ProxyRequest, Rule
from flue_client.proxies.service import Permit, Service

DEFAULT_COMMENTS = 3


class GitHubServiceBase(Service):
    """The state that the GitHub proxy's handlers share."""

    def __init__(self, proxy: GitHubProxy, site: GitHubSite, context: ProxyContext) -> None:
        super().__init__(proxy.name, context)
        self.site = site
        self.api = Api(site, self, proxy.token)
        self._declared = proxy.policy

    @property
    def policy(self) -> Policy:
        if self._declared:
            return self._declared
        number = self.context.own_number
        if not (number and self.context.shell_is_running()):
            return Policy()
        comments = spell((*self.site.root, "issues", str(number), "comments"))
        return Policy(allow=[Rule("POST", comments, limit=DEFAULT_COMMENTS)])

    def permit_write(self, request: ProxyRequest) -> Permit:
        permit = self.permit(request)
        if not (permit.rule or scope.is_own_write(self.site, request)):
            reason = (
                "allow-all covers only opening, editing and discussing this repository's threads"
            )
            raise self.needs_rule(request, reason)
        return permit

    async def close(self) -> None:
        self.api.connection.close()
        await super().close()

"""The GraphQL fields that the issue and pull request commands of `gh` 2.23 and 2.102 read.

Each kind of object lists its fields. `name:Kind` leads to another object, and `name:[Kind]` to a
connection of them. What may lie in another repository has a kind of its own, with less in it.
"""

_KINDS = {
    "Query": """
        repository:Repository node:Thread search:[Thread] viewer:Actor user:Actor
        organization:Organization __type:Type""",
    "Repository": """
        id databaseId name nameWithOwner description url sshUrl isPrivate isFork viewerPermission
        hasIssuesEnabled hasWikiEnabled mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed
        owner:Actor parent:OtherRepository defaultBranchRef:Ref
        issue:Thread pullRequest:Thread issueOrPullRequest:Thread
        issues:[Thread] pullRequests:[Thread] label:Label labels:[Label] milestones:[Milestone]
        milestone:Milestone assignableUsers:[Actor] suggestedActors:[Actor] issueTypes:[Label]
        issueTemplates:Template pullRequestTemplates:Template""",
    "OtherRepository": """
        id databaseId name nameWithOwner description sshUrl viewerPermission hasIssuesEnabled
        hasWikiEnabled owner:Actor defaultBranchRef:OtherRef""",
    "Thread": """
        id databaseId fullDatabaseId number title body url state stateReason closed locked isPinned
        activeLockReason createdAt updatedAt closedAt authorAssociation author:Actor
        assignees:[Actor] assignedActors:[Actor] labels:[Label] milestone:Milestone issueType:Label
        comments:[Post] reactionGroups:Reactions repository:OtherRepository
        projectCards:[Card] projectItems:[Card] subIssuesSummary:Progress
        parent:OtherThread subIssues:[OtherThread] blockedBy:[OtherThread] blocking:[OtherThread]
        closedByPullRequestsReferences:[OtherThread] closingIssuesReferences:[OtherThread]
        additions deletions changedFiles baseRefName baseRefOid headRefName headRefOid isDraft
        isCrossRepository isInMergeQueue isMergeQueueEnabled maintainerCanModify mergeable merged
        mergeStateStatus mergedAt reviewDecision mergedBy:Actor autoMergeRequest:AutoMerge
        baseRef:Ref headRepository:OtherRepository headRepositoryOwner:Actor files:[File]
        commits:[ThreadCommit] mergeCommit:Commit potentialMergeCommit:Commit
        reviews:[Post] latestReviews:[Post] reviewRequests:[ReviewRequest]""",
    "OtherThread": "id number title url state repository:OtherRepository",
    "Post": """
        id body url state createdAt submittedAt authorAssociation includesCreatedEdit isMinimized
        minimizedReason viewerDidAuthor author:Actor reactionGroups:Reactions commit:Commit""",
    "Actor": "id databaseId login name slug organization:Owner",
    "Owner": "login",
    "Organization": "login teams:[Actor] team:Actor",
    "Label": "id name color description isDefault url createdAt updatedAt",
    "Milestone": "id number title description dueOn",
    "Template": "name title body filename",
    "Reactions": "content users:Progress",
    "Progress": "totalCount total completed percentCompleted count state",
    "Card": "id project:Project column:Project fieldValueByName:Project",
    "Project": "id name title optionId",
    "AutoMerge": "authorEmail commitBody commitHeadline enabledAt mergeMethod enabledBy:Actor",
    "Ref": "name branchProtectionRule:Protection compare:Comparison",
    "OtherRef": "name",
    "Protection": "requiresStrictStatusChecks",
    "Comparison": "aheadBy behindBy status",
    "File": "path additions deletions changeType",
    "ReviewRequest": "requestedReviewer:Actor",
    "ThreadCommit": "commit:Commit",
    "Commit": """
        oid authoredDate committedDate messageHeadline messageBody authors:[Signature]
        statusCheckRollup:Rollup""",
    "Signature": "name email user:Actor",
    "Rollup": "state contexts:[Check]",
    "Check": """
        name context description state status conclusion isRequired createdAt startedAt completedAt
        detailsUrl targetUrl checkSuite:Suite""",
    "Suite": "workflowRun:Run",
    "Run": "event workflow:Type",
    "Type": "name fields:Type enumValues:Type",
    "Page": "hasNextPage endCursor",
    "Payload": """
        clientMutationId id url number locked commentEdge:Payload node:Payload issue:Payload
        pullRequest:Payload issueComment:Payload lockedRecord:Payload unlockedRecord:Payload""",
}
_CONNECTION = """
    nodes:{0} edges:<{0}> pageInfo:Page totalCount issueCount checkRunCount statusContextCount
    checkRunCountsByState:Progress statusContextCountsByState:Progress"""


def fields_of(kind: str) -> dict[str, str]:
    """The kind that each field leads to. A plain value has the kind "", which has no fields."""
    if kind.startswith("["):
        listed = _CONNECTION.format(kind[1:-1])
    elif kind.startswith("<"):
        listed = f"cursor node:{kind[1:-1]}"
    else:
        listed = _KINDS[kind] if kind else ""
    pairs = (entry.partition(":") for entry in ["__typename", *listed.split()])
    return {name: leads_to for name, _, leads_to in pairs}

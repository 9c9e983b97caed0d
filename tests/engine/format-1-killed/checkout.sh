# Makes the checkout as the run found it, in a folder that holds only the workflow.
export GIT_AUTHOR_DATE=2027-01-01T00:00Z GIT_COMMITTER_DATE=2027-01-01T00:00Z
git init -q
echo '*.log' > .gitignore
echo '# Widgets' > README.md
git add -A
git commit -qm Start
echo staged > mine
git add mine
echo unstaged >> mine
echo untracked > notes

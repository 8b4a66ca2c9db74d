<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <!-- AppStream wants a reverse domain name, and the project has no domain. -->
  <id>local.agent_workbench.workbench</id>
  <!-- Of this file alone; AppStream requires one. -->
  <metadata_license>CC0-1.0</metadata_license>
  <name>Workbench</name>
  <summary>Let a coding agent work on a folder while you watch and decide</summary>
  <description>
    <p>
      Workbench runs a coding agent on a folder of yours, with a model on your own machine or at a
      vendor. A tour shows it at work without any model.
    </p>
    <ul>
      <li>Approve its edits by clicking a diff</li>
      <li>See what a command changes before it takes effect</li>
      <li>Undo what it did</li>
      <li>Read, search and resume every run</li>
    </ul>
  </description>
  <launchable type="desktop-id">agent-workbench.desktop</launchable>
  <provides>
    <binary>workbench</binary>
    <mediatype>application/x-agent-workbench-run</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>

<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-agent-workbench-run">
    <comment>Workbench run bundle</comment>
    <sub-class-of type="application/zip"/>
    <icon name="agent-workbench"/>
    <glob pattern="*.workbench"/>
  </mime-type>
</mime-info>

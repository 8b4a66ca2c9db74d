; The installer of Workbench for one user. It needs no administrator. make_installer.py defines the variables.
Target amd64-unicode
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma

!include MUI2.nsh
!include WinVer.nsh

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Workbench"
!define FILE_TYPE "Workbench.Run"
; With -P, nothing is imported from the folder in which it starts.
!define PYTHONW "$INSTDIR\python\pythonw.exe"
!define ARGUMENTS "-P -m workbench"

Name Workbench
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Workbench"

!define MUI_ICON "${FILES}/workbench.ico"
!define MUI_UNICON "${FILES}/workbench.ico"
!define MUI_FINISHPAGE_RUN "${PYTHONW}"
!define MUI_FINISHPAGE_RUN_PARAMETERS "${ARGUMENTS}"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Workbench will be removed. Your runs and settings are kept."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Windows lets nobody write to a library that is loaded, which shows whether Workbench is running.
!macro RequireClosed
    ${DoWhile} ${FileExists} "$INSTDIR\python\${PYTHON_DLL}"
        ClearErrors
        FileOpen $0 "$INSTDIR\python\${PYTHON_DLL}" a
        ${IfNot} ${Errors}
            FileClose $0
            ${Break}
        ${EndIf}
        MessageBox MB_RETRYCANCEL "Workbench is running. Close it first." /SD IDCANCEL IDRETRY +2
        Abort
    ${Loop}
!macroend

; Only these are removed, in case the user has installed into a folder that holds other things.
!macro RemoveProgram
    RMDir /r "$INSTDIR\python"
    RMDir /r "$INSTDIR\licences"
    Delete "$INSTDIR\bin\workbench.exe"
    RMDir "$INSTDIR\bin"
!macroend

!macro AnnounceChanges
    SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=2000
    System::Call "shell32::SHChangeNotify(i 0x08000000, i 0, p 0, p 0)"
!macroend

Function .onInit
    ${IfNot} ${AtLeastWin10}
        MessageBox MB_OK "Workbench needs Windows 10 or later." /SD IDOK
        Abort
    ${EndIf}
FunctionEnd

Section
    !insertmacro RequireClosed
    ${If} ${FileExists} "$INSTDIR\workbench.ico"
        !insertmacro RemoveProgram
    ${EndIf}
    SetOutPath "$INSTDIR"
    File /r "${FILES}/*"
    WriteUninstaller "$INSTDIR\uninstall.exe"

    DetailPrint "Compiling, for a quicker first start"
    ExecWait '"${PYTHONW}" -P -m compileall -q "$INSTDIR\python\Lib\site-packages\workbench"'
    ; NSIS cuts a string off at 1,024 characters, which would destroy a long PATH.
    ExecWait '"${PYTHONW}" -P "$INSTDIR\python\user_path.py" add "$INSTDIR\bin"'
    CreateShortcut "$SMPROGRAMS\Workbench.lnk" "${PYTHONW}" "${ARGUMENTS}" "$INSTDIR\workbench.ico"

    WriteRegStr HKCU "Software\Classes\${SUFFIX}" "" "${FILE_TYPE}"
    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}" "" "Workbench run"
    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\DefaultIcon" "" "$INSTDIR\workbench.ico"
    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\shell\open\command" "" '"${PYTHONW}" ${ARGUMENTS} "%1"'

    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName Workbench
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\workbench.ico"
    WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
    !insertmacro AnnounceChanges
SectionEnd

Section Uninstall
    !insertmacro RequireClosed
    ExecWait '"${PYTHONW}" -P "$INSTDIR\python\user_path.py" remove "$INSTDIR\bin"'
    !insertmacro RemoveProgram
    Delete "$INSTDIR\workbench.ico"
    Delete "$INSTDIR\uninstall.exe"
    RMDir "$INSTDIR"
    Delete "$SMPROGRAMS\Workbench.lnk"
    DeleteRegKey HKCU "Software\Classes\${SUFFIX}"
    DeleteRegKey HKCU "Software\Classes\${FILE_TYPE}"
    DeleteRegKey HKCU "${UNINSTALL_KEY}"
    !insertmacro AnnounceChanges
SectionEnd

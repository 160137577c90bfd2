== document
<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pgtangle" tests="{{tests}}" failures="{{failures}}" errors="{{errors}}" time="{{seconds}}">
<testsuite name="pgtangle" tests="{{tests}}" failures="{{failures}}" errors="{{errors}}" skipped="0" time="{{seconds}}">
{{&cases}}</testsuite>
</testsuites>
== case
<testcase classname="pgtangle" name="{{name}}"{{#file}} file="{{file}}"{{/file}} time="{{seconds}}">
<{{element}}{{#type}} type="{{type}}" message="{{message}}"{{/type}}>{{text}}</{{element}}>
</testcase>

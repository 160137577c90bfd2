<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/">
    <file>advice/advisory_lock.txt</file>
    <file>advice/batch_update.txt</file>
    <file>advice/foreign_key.txt</file>
    <file>advice/lock_upgrade.txt</file>
    <file>advice/row_order.txt</file>
    <file>advice/table_lock.txt</file>
    <file>advice/unique_insert.txt</file>
    <file>advice/unknown.txt</file>
    <file>help/doctor.txt</file>
    <file>help/locks.txt</file>
    <file>help/main.txt</file>
    <file>help/metrics.txt</file>
    <file>live/advice.txt</file>
    <file>live/alerts.yml</file>
    <file>live/doctor.txt</file>
    <file>live/settings.sql</file>
    <file>live/snapshot.sql</file>
    <file>help/spec.txt</file>
    <file>html/cycle.html</file>
    <file>html/page.css</file>
    <file>html/page.html</file>
    <file>sql/waits.sql</file>
  </gresource>
</gresources>

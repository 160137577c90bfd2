-- Creates the roles that source_profile.sql has read, on a temporary server.
DO $$
DECLARE
    profile jsonb := current_setting('source.profile');
    item record;
BEGIN
    FOR item IN
        SELECT * FROM jsonb_to_recordset(nullif(profile->'roles', 'null'))
            AS role (rolname text, rolsuper bool, rolinherit bool, rolcreaterole bool, rolcreatedb bool, rolcanlogin bool,
                     rolbypassrls bool)
    LOOP
        -- A scenario may create roles and databases here, whatever the login role may do on the user's server.
        EXECUTE concat_ws(' ', format('CREATE ROLE %I', item.rolname),
                          CASE WHEN item.rolsuper THEN 'SUPERUSER' END,
                          CASE WHEN NOT item.rolinherit THEN 'NOINHERIT' END,
                          CASE WHEN item.rolcanlogin THEN 'LOGIN' END,
                          CASE WHEN item.rolbypassrls THEN 'BYPASSRLS' END,
                          CASE WHEN item.rolcreaterole OR item.rolname = profile->>'current_role' THEN 'CREATEROLE' END,
                          CASE WHEN item.rolcreatedb OR item.rolname = profile->>'current_role' THEN 'CREATEDB' END);
    END LOOP;

    -- From version 16 on, a membership has options, and one row for each grantor.
    FOR item IN
        SELECT role_name, member_name, bool_or(admin_option) AS has_admin, bool_or(inherit_option) AS has_inherit,
               bool_or(set_option) AS has_set
        FROM jsonb_to_recordset(nullif(profile->'memberships', 'null'))
            AS membership (role_name text, member_name text, admin_option bool, inherit_option bool, set_option bool)
        WHERE role_name IN (SELECT rolname FROM pg_roles)
        GROUP BY role_name, member_name
    LOOP
        IF item.has_inherit IS NOT NULL AND current_setting('server_version_num')::int >= 160000 THEN
            EXECUTE format('GRANT %I TO %I WITH ADMIN %s, INHERIT %s, SET %s', item.role_name, item.member_name,
                           item.has_admin::text, item.has_inherit::text, item.has_set::text);
        ELSIF coalesce(item.has_inherit OR item.has_set, true) THEN
            EXECUTE format('GRANT %I TO %I %s', item.role_name, item.member_name,
                           CASE WHEN item.has_admin THEN 'WITH ADMIN OPTION' END);
        END IF;
    END LOOP;
END
$$

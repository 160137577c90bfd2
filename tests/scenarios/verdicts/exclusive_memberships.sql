-- expect: anomaly
CREATE ROLE r_user;
CREATE ROLE r_payer;
CREATE ROLE r_approver;

-- @actor a mine=r_payer other=r_approver
-- @actor b mine=r_approver other=r_payer
SELECT NOT pg_has_role('r_user', :'other', 'member') AS ok \gset
\if :ok
  GRANT :mine TO r_user;
\endif

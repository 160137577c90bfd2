# Sends statements through pg and ActiveRecord. A marker 'FUNCTION:NAME' is on the line that must be reported.
require 'active_record'
require 'pg'

INSERT = 'INSERT INTO markers VALUES ($1)'.freeze

class Marker < ActiveRecord::Base; end

def use_pg
  connection = PG.connect
  connection.exec_params(INSERT, ['use_pg:parameters'])
  connection.prepare('insert', INSERT)
  connection.transaction do
    connection.exec_prepared('insert', ['use_pg:prepared'])
  end
  connection.exec('SELECT current_query()') { |rows| raise unless rows.getvalue(0, 0) == 'SELECT current_query()' }
  connection.copy_data('COPY markers FROM STDIN') { connection.put_copy_data("copied\n") }
  connection.close
end

def use_active_record
  ActiveRecord::Base.establish_connection(ENV.fetch('DATABASE_URL'))
  Marker.create!(name: 'use_active_record:create')
end

use_pg
use_active_record

# frozen_string_literal: true

# Tells pgtangle's proxy which code sends each statement. See hooks/README.md.
#
# This file is loaded before Bundler, so it requires no library that is a gem.
module PgtangleHooks
  Frame = Struct.new(:file, :line, :function)

  MAX_REPORTED_FRAME_COUNT = 16
  STATEMENT_METHODS = %i[
    exec query exec_params exec_prepared prepare describe_prepared
    async_exec async_query async_exec_params async_exec_prepared async_prepare async_describe_prepared
    sync_exec sync_exec_params sync_exec_prepared sync_prepare sync_describe_prepared
    send_query send_query_params send_query_prepared send_prepare send_describe_prepared
  ].freeze

  @listeners = []
  @application_files = {}

  class << self
    # Each is called before a driver call, with the whole stack and the PG::Connection. It returns a String of
    # further hook messages, or nil.
    attr_reader :listeners

    # Returns false for the standard library, installed gems, their executables, and generated code.
    def application_file?(path)
      @application_files.fetch(path) do
        directories = RbConfig::CONFIG.values_at('rubylibprefix', 'rubyarchdir', 'vendordir', 'vendorarchdir', 'sitedir', 'bindir')
        directories += Gem.path if defined?(Gem)
        @application_files[path] = path.start_with?('/') && !path.match?(%r{/(bundler|\d[\d.+]*)/gems/}) &&
                                   directories.compact.none? { |directory| path.start_with?("#{directory}/") }
      end
    end

    # Returns the frames of the application and of libraries, innermost first.
    def capture_stack
      caller_locations.filter_map do |location|
        file = location.absolute_path || location.path
        Frame.new(file, location.lineno, location.base_label) if file && !file.start_with?(__dir__)
      end
    end

    def build_message(kind, fields)
      body = [kind, *fields].map { |field| "#{field}\0".b }.join
      ['#', body.bytesize + 4, body].pack('aNa*')
    end

    # Writes the messages that precede a statement, if the peer of `connection` is the proxy and is between two messages.
    def report_statement(connection)
      return unless ready_for_message?(connection)

      frames = capture_stack
      # A method that is defined in C has a frame with the location of its caller, which follows it.
      application_frames = frames.select { |frame| application_file?(frame.file) }
                                 .chunk { |frame| [frame.file, frame.line] }.map { |_, group| group.last }
      messages = [build_message('stack', application_frames.first(MAX_REPORTED_FRAME_COUNT).flat_map(&:to_a)),
                  *listeners.map { |listener| listener.call(frames, connection) }]
      write_bytes(connection.socket_io, messages.join)
    end

    private

    def ready_for_message?(connection)
      return false if connection.finished? || connection.status != PG::CONNECTION_OK

      peer = connection.socket_io.remote_address
      # Any other server would close the connection on a hook message.
      return false unless peer.ip? && peer.ip_unpack == ['127.0.0.1', ENV['PGTANGLE_PROXY_PORT'].to_i]
      return true if connection.transaction_status != PG::PQTRANS_ACTIVE

      connection.respond_to?(:pipeline_status) && connection.pipeline_status != PG::PQ_PIPELINE_OFF && connection.sync_flush
    rescue PG::Error, SystemCallError, IOError
      false # The driver reports the broken connection.
    end

    def write_bytes(socket, bytes)
      socket.write(bytes)
      socket.flush
    rescue SystemCallError, IOError
      nil
    end
  end

  # Wraps the methods of one connection. They stay as they are in PG::Connection, which redefines them by alias.
  module StatementMethods
    STATEMENT_METHODS.each do |name|
      define_method(name) do |*arguments, &block|
        PgtangleHooks.report_statement(self)
        super(*arguments, &block)
      end
      ruby2_keywords(name)
    end
  end

  # Is prepended to PG::Connection. Every method that connects calls #status.
  module Connection
    def status
      extend(StatementMethods) unless frozen? || is_a?(StatementMethods)
      super
    end
  end

  TracePoint.new(:class) do |trace|
    connection_class = trace.self
    next unless Module.instance_method(:name).bind_call(connection_class) == 'PG::Connection'

    trace.disable
    connection_class.prepend(Connection)
  end.enable
end

require_relative ENV['PGTANGLE_HOOK_EXTENSION'] if ENV['PGTANGLE_HOOK_EXTENSION']
